#include "base/ascii.h"
#include "base/file.h"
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

// --no-escape counts wherever it stands.
std::string typed_text(const O& o, V text) {
  const GivenFlag* escape = last_given(o, "--escape");
  return escape == nullptr || to_bool(escape->value) ? unescape(text) : std::string(text);
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-p --prompt", "TEXT", "", kRun, "The first message", [](O& o, V v) { o.run.prompt = typed_text(o, v); }},
  {"-f --file", "FILE", "", kRun, "The first message, from a file", [](O& o, V v) { o.run.prompt = read_prompt_file(v); }},
  {"-bf --binary-file", "FILE", "", kRun, "The first message, from a file, byte for byte",
   [](O& o, V v) { o.run.prompt = read_file(v); }},
  {"-sys --system-prompt", "TEXT", "", kRun, "The system message", [](O& o, V v) { o.run.system_prompt = typed_text(o, v); }},
  {"-sysf --system-prompt-file", "FILE", "", kRun, "The system message, from a file",
   [](O& o, V v) { o.run.system_prompt = read_prompt_file(v); }},
  {"-e --escape !--no-escape", "", "", kRun, "Expand escapes such as \\n in -p, -sys and -r (default: on)", [](O&, V) {}},
  {"-st --single-turn", "", "", kRun, "Exit after one answer", [](O& o, V) { o.run.single_turn = true; }},
  {"-cnv --conversation !-no-cnv !--no-conversation", "", "", kRun,
   "Without it, continue the prompt as plain text and exit (default: on)",
   [](O& o, V v) { o.run.conversation = to_bool(v); }},
  {"-i --interactive -if --interactive-first", "", "", kRun, "Take each line of a pipe as a message, as on a terminal",
   [](O& o, V) { o.run.interactive = true; }},
  {"-mli --multiline-input", "", "", kRun, "A message goes on until a line ends in a backslash",
   [](O& o, V) { o.run.multiline = true; }},
  {"--display-prompt !--no-display-prompt", "", "", kRun, "Print a plain-text prompt before its continuation (default: on)",
   [](O& o, V v) { o.run.display_prompt = to_bool(v); }},
  {"--verbose-prompt", "", "", kRun, "Log each prompt as the model gets it", [](O& o, V) { o.run.log_prompt = true; }},
  {"-r --reverse-prompt", "TEXT", "", kRun, "End an answer before this text; may be repeated",
   [](O& o, V v) { o.run.stop.push_back(typed_text(o, v)); }},
  {"--show-timings !--no-show-timings", "", "LLAMA_ARG_SHOW_TIMINGS", kRun, "Print the speed after each answer (default: on)",
   [](O& o, V v) { o.run.timings = to_bool(v); }},
  {"-co --color", "[on|off|auto]", "", kRun, "Dim the model's thoughts (default: auto, on a terminal)",
   [](O& o, V v) { o.run.colours = to_colours(v); }},
  {"--simple-io", "", "", kRun, "Read lines without editing keys or history", [](O& o, V) { o.run.line_editing = false; }},
  {"--prompt-cache", "FILE", "", kRun, "the cache is not saved between runs", nullptr},
  {"--prompt-cache-all --prompt-cache-ro", "", "", kRun, "the cache is not saved between runs", nullptr},
  {"-ptc --print-token-count", "N", "", kRun, "tokens are not counted aloud", nullptr, "-1"},
  {"--in-prefix --in-suffix --server-base -o --output --output-file", "VALUE", "", kRun, "", nullptr},
  {"--in-prefix-bos", "", "", kRun, "", nullptr},
  {"-sp --special", "", "", kRun | kServe, "", nullptr},
  {"-gan --grp-attn-n", "N", "LLAMA_ARG_GRP_ATTN_N", kRun, "", nullptr, "1"},
  {"-gaw --grp-attn-w", "N", "", kRun, "", nullptr, "512"},
};
// clang-format on

}  // namespace

std::span<const Flag> run_flags() { return kFlags; }

}  // namespace hearth
