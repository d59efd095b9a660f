#include "options/reference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "options/flags.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr size_t kHelpColumn = 36;
constexpr size_t kWidth = 100;

std::string spellings(const Flag& flag) { return fmt::to_string(fmt::join(split_list(flag.names, " !"), ", ")); }

// Words from `column` on, wrapped to that column.
std::string wrap(std::string_view text, size_t column) {
  std::string lines;
  size_t used = column;
  for (const std::string& word : split_list(text, " ")) {
    if (used > column) {
      const bool fits = used + 1 + word.size() <= kWidth;
      lines += fits ? " " : "\n" + std::string(column, ' ');
      used = fits ? used + 1 : column;
    }
    lines += word;
    used += word.size();
  }
  return lines + '\n';
}

std::string describe(const Flag& flag, Command command) {
  std::string head = fmt::format("  {} {}", spellings(flag), flag.value), help(flag.help);
  if (command == kBench && flag.sweeps) help += "; takes a list";
  if (reads_variable(flag, command)) help += fmt::format(" [{}]", flag.variable);
  head +=
      head.size() < kHelpColumn ? std::string(kHelpColumn - head.size(), ' ') : "\n" + std::string(kHelpColumn, ' ');
  return head + wrap(help, kHelpColumn);
}

std::string paragraph(std::string_view heading, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("\n{}:\n  {}", heading, wrap(fmt::to_string(fmt::join(items, ", ")), 2));
}

std::string table_cell(std::string_view text, std::string_view special = "|<*\\") {
  std::string cell;
  for (const char c : text) cell.append(special.find(c) != special.npos ? 1 : 0, '\\') += c;
  return cell;
}

std::string code_cell(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", table_cell(text, "|")); }

std::string meaning_of(const Flag& flag) {
  if (flag.apply != nullptr) return table_cell(flag.help);
  if (!flag.help.empty()) return "*No effect:* " + table_cell(flag.help);
  return flag.harmless.empty() ? "*Refused*" : fmt::format("*Refused*, except as: {}", flag.harmless);
}

}  // namespace

std::string describe_flags(Command command) {
  std::string text;
  std::vector<std::string> idle, fixed;
  for (const Topic& topic : topics()) {
    std::string rows;
    for (const Flag& flag : topic.flags) {
      if ((flag.commands & command) == 0 || (flag.help.empty() && flag.harmless.empty())) continue;
      if (flag.apply != nullptr) {
        rows += describe(flag, command);
      } else if (flag.help.empty()) {
        fixed.push_back(fmt::format("{} ({})", spellings(flag), flag.harmless));
      } else {
        idle.push_back(spellings(flag));
      }
    }
    if (!rows.empty()) text += fmt::format("{}{}:\n{}", text.empty() ? "" : "\n", topic.heading, rows);
  }
  return text + paragraph("Accepted for llama.cpp's sake, without effect", idle) +
         paragraph("Accepted only with the values shown", fixed);
}

std::string flag_reference(std::span<const CommandName> commands) {
  std::string page = R"(# Flags

`hearth help flags` writes this page from the table that the program parses with, and `make docs` saves it here.
[commands.md](commands.md#flags) gives the rules of spelling and precedence. A flag with *no effect* is accepted with a
note; one that is *refused* ends the program with an error. `bench*` marks a flag of which `hearth bench` takes a list.
)";
  for (const Topic& topic : topics()) {
    page += fmt::format("\n## {}\n\n| Flag | Variable | Commands | Meaning |\n|---|---|---|---|\n", topic.heading);
    for (const Flag& flag : topic.flags) {
      std::vector<std::string> takers;
      for (const CommandName& command : commands) {
        if (!command.flags || (flag.commands & *command.flags) == 0) continue;
        takers.push_back(fmt::format("{}{}", command.name, flag.sweeps && command.flags == kBench ? "\\*" : ""));
      }
      const std::string head = spellings(flag) + (flag.value.empty() ? "" : " ") + std::string(flag.value);
      page += fmt::format("| {} | {} | {} | {} |\n", code_cell(head), code_cell(flag.variable), fmt::join(takers, ", "),
                          meaning_of(flag));
    }
  }
  return page;
}

}  // namespace hearth
