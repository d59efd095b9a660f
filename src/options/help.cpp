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
  if (command != kBench && !flag.variable.empty()) help += fmt::format(" [{}]", flag.variable);
  head +=
      head.size() < kHelpColumn ? std::string(kHelpColumn - head.size(), ' ') : "\n" + std::string(kHelpColumn, ' ');
  return head + wrap(help, kHelpColumn);
}

}  // namespace

std::string describe_flags(Command command) {
  std::string text;
  std::vector<std::string> idle;
  for (const Topic& topic : topics()) {
    std::string rows;
    for (const Flag& flag : topic.flags) {
      if ((flag.commands & command) == 0 || flag.help.empty()) continue;
      if (flag.apply != nullptr) {
        rows += describe(flag, command);
      } else {
        idle.push_back(spellings(flag));
      }
    }
    if (!rows.empty()) text += fmt::format("{}{}:\n{}", text.empty() ? "" : "\n", topic.heading, rows);
  }
  if (idle.empty()) return text;
  return text + "\nAccepted for llama.cpp's sake, without effect:\n  " + wrap(fmt::to_string(fmt::join(idle, ", ")), 2);
}

}  // namespace hearth
