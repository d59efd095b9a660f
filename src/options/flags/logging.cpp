#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// A failure is reported at any level.
LogLevel to_level(V text) {
  constexpr LogLevel kLevels[] = {LogLevel::error, LogLevel::warning, LogLevel::info, LogLevel::debug};
  return kLevels[std::clamp(to_int(text, -1), 1, 4) - 1];
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-h --help --usage", "", "", kAny, "Print this help", [](O& o, V) { o.errand = Errand::help; }},
  {"--version", "", "", kAny, "Print the version, build number and commit", [](O& o, V) { o.errand = Errand::version; }},
  {"--completion-bash", "", "", kAny, "Print what `hearth completions bash` does",
   [](O& o, V) { o.errand = Errand::bash_completion; }},
  {"-v --verbose --log-verbose", "", "", kAny, "Log more", [](O& o, V) { o.log_level = LogLevel::debug; }},
  {"-lv --verbosity --log-verbosity", "N", "LLAMA_ARG_LOG_VERBOSITY", kAny,
   "1: errors; 2: warnings too; 3: what is going on (the default); 4: details", [](O& o, V v) { o.log_level = to_level(v); }},
  {"--log-disable", "", "", kAny, "Log only errors", [](O& o, V) { o.log_level = LogLevel::error; }},
  {"--log-file", "FILE", "LLAMA_ARG_LOG_FILE", kAny, "Add the log to the end of this file too",
   [](O& o, V v) { o.logging.file = v; }},
  {"--log-colors", "[on|off|auto]", "LLAMA_ARG_LOG_COLORS", kAny, "Mark errors and warnings (default: auto, on a terminal)",
   [](O& o, V v) { o.logging.colours = to_colours(v); }},
  {"--log-timestamps !--no-log-timestamps", "", "LLAMA_ARG_LOG_TIMESTAMPS", kAny,
   "Start each line with the time since the start (default: off)", [](O& o, V v) { o.logging.timestamps = to_bool(v); }},
  {"--log-prefix !--no-log-prefix", "", "LLAMA_ARG_LOG_PREFIX", kSized, "errors and warnings always say that they are", nullptr, "on"},
  {"--perf !--no-perf", "", "LLAMA_ARG_PERF", kSized, "times are always taken", nullptr, "on"},
  {"--log-prompts-dir", "FOLDER", "", kChatting, "prompts are never written to disk", nullptr},
  {"--license", "", "", kSized, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> logging_flags() { return kFlags; }

}  // namespace hearth
