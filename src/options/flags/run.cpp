#include "base/ascii.h"
#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// Editors end a file with a newline that its writer did not mean.
std::string read_prompt_file(V path) {
  std::string text = read_text_file(std::string(path));
  if (trimmed(text).empty()) fail("{} is empty", path);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-p --prompt", "TEXT", "", kRun, "The first message; escapes such as \\n are expanded",
   [](O& o, V v) { o.run.prompt = unescape(v); }},
  {"-f --file", "FILE", "", kRun, "Likewise, from a file", [](O& o, V v) { o.run.prompt = read_prompt_file(v); }},
  {"-sys --system-prompt", "TEXT", "", kRun, "The system message", [](O& o, V v) { o.run.system_prompt = unescape(v); }},
  {"-sysf --system-prompt-file", "FILE", "", kRun, "Likewise, from a file",
   [](O& o, V v) { o.run.system_prompt = read_prompt_file(v); }},
  {"-st --single-turn", "", "", kRun, "Exit after one answer", [](O& o, V) { o.run.single_turn = true; }},
  {"-cnv --conversation !-no-cnv !--no-conversation", "", "", kRun,
   "Without it, continue the prompt as plain text and exit (default: on)",
   [](O& o, V v) { o.run.conversation = to_bool(v); }},
  {"--display-prompt !--no-display-prompt", "", "", kRun, "Print a plain-text prompt before its continuation (default: on)",
   [](O& o, V v) { o.run.display_prompt = to_bool(v); }},
  {"-r --reverse-prompt", "TEXT", "", kRun, "End an answer before this text; may be repeated",
   [](O& o, V v) { o.run.stop.push_back(unescape(v)); }},
  {"-co --color", "[on|off|auto]", "", kRun, "output is plain", nullptr, "off auto"},
  {"--simple-io", "", "", kRun, "output is plain", nullptr, "on"},
  {"-e --escape !--no-escape", "", "", kRun, "", nullptr, "on"},
};
// clang-format on

}  // namespace

std::span<const Flag> run_flags() { return kFlags; }

}  // namespace hearth
