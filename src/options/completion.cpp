#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "options/flags.h"
#include "options/reference.h"
#include "options/values.h"

namespace hearth {
namespace {

struct Offer {
  std::string name;
  std::string_view help;
  bool takes_value;
  std::string choices;  // separated by spaces; none: file names are offered
};

// "[on|off]" and "N|all|auto" have the choices that are in lower case.
std::string choices_of(const Flag& flag) {
  if (flag.value.find('|') == std::string_view::npos) return "";
  std::vector<std::string> words = split_list(flag.value, "[|]");
  std::erase_if(words, [](const std::string& word) { return word[0] >= 'A' && word[0] <= 'Z'; });
  return fmt::to_string(fmt::join(words, " "));
}

std::vector<Offer> offers_of(const CommandName& command) {
  std::vector<Offer> offers;
  if (!command.flags) return offers;
  for (const Flag* flag : flags_of(*command.flags)) {
    if (flag->apply == nullptr) continue;
    for (const Spelling& spelling : spellings_of(*flag)) {
      const bool takes_value = !spelling.negates && !flag->value.empty();
      offers.push_back({spelling.name, flag->help.substr(0, flag->help.find(" (default")), takes_value,
                        takes_value ? choices_of(*flag) : ""});
    }
  }
  return offers;
}

std::string bash_script(std::span<const CommandName> commands) {
  std::string names, programs, cases;
  for (const CommandName& command : commands) {
    std::string flags, values;
    for (const Offer& offer : offers_of(command)) {
      flags += ' ' + offer.name;
      if (!offer.choices.empty()) values += fmt::format("      {}) words='{}' ;;\n", offer.name, offer.choices);
    }
    names += fmt::format(" {}", command.name);
    std::string patterns(command.name);
    for (const std::string& program : command.programs) {
      programs += ' ' + program;
      patterns += '|' + program;
    }
    if (flags.empty()) continue;
    cases += fmt::format("  {})\n    flags='{}'\n    case $previous in\n{}    esac ;;\n", patterns, flags, values);
  }
  return fmt::format(R"(_hearth() {{
  local command=${{COMP_WORDS[0]##*/}} current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
  local flags= words=
  if [[ $command = hearth ]]; then
    command=${{COMP_WORDS[1]}}
    [[ $COMP_CWORD = 1 ]] && command= words='{}'
  fi
  case $command in
{}  esac
  [[ $current = -* ]] && words=$flags
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _hearth hearth{}
)",
                     names, cases, programs);
}

// In single quotes, which end before each one within.
std::string quoted_for_shell(std::string_view text) {
  std::string result = "'";
  for (const char c : text) result += c == '\'' ? R"('\'')" : std::string(1, c);
  return result + '\'';
}

std::string with_escapes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) result.append(special.find(c) != special.npos ? 1 : 0, '\\') += c;
  return result;
}

std::string zsh_script(std::span<const CommandName> commands) {
  std::string names, programs, cases;
  for (const CommandName& command : commands) {
    names += ' ' + quoted_for_shell(fmt::format("{}:{}", command.name, command.summary));
    cases += fmt::format("  {}", command.name);
    for (const std::string& program : command.programs) {
      programs += ' ' + program;
      cases += '|' + program;
    }
    cases += ") _arguments";
    for (const Offer& offer : offers_of(command)) {
      const std::string value = offer.choices.empty() ? ":value:_files" : fmt::format(":value:({})", offer.choices);
      cases += " \\\n    " + quoted_for_shell(fmt::format("*{}[{}]{}", offer.name, with_escapes(offer.help, "\\[]:"),
                                                          offer.takes_value ? value : ""));
    }
    cases += " '*:argument:_files' ;;\n";
  }
  return fmt::format(R"(_hearth() {{
  local -a names=({0} )
  if [[ ${{words[1]:t}} = hearth ]]; then
    (( CURRENT == 2 )) && {{ _describe command names; return }}
    shift words
    (( CURRENT-- ))
  fi
  case ${{words[1]:t}} in
{1}  esac
}}
compdef _hearth hearth{2}
)",
                     names, cases, programs);
}

std::string fish_script(std::span<const CommandName> commands) {
  const auto quote = [](std::string_view text) { return fmt::format("'{}'", with_escapes(text, "\\'")); };
  std::string script;
  for (const CommandName& command : commands) {
    script += fmt::format("complete -c hearth -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          quote(command.summary));
    for (const std::string& program : command.programs) {
      script += fmt::format("complete -c {} -w 'hearth {}'\n", program, command.name);
    }
    for (const Offer& offer : offers_of(command)) {
      const bool is_long = offer.name.starts_with("--");
      const std::string value = offer.choices.empty() ? " -r" : " -x -a " + quote(offer.choices);
      script += fmt::format("complete -c hearth -n '__fish_seen_subcommand_from {}' -{} {}{} -d {}\n", command.name,
                            is_long ? 'l' : 'o', offer.name.substr(is_long ? 2 : 1), offer.takes_value ? value : "",
                            quote(offer.help));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, std::span<const CommandName> commands) {
  constexpr decltype(&bash_script) kWriters[] = {bash_script, zsh_script, fish_script};
  return kWriters[to_choice(shell, "bash zsh fish")](commands);
}

}  // namespace hearth
