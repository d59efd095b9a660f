#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"-h --help --usage", "", "", kAny, "Print this help", [](O& o, V) { o.help = true; }},
  {"-v --verbose --log-verbose", "", "", kAny, "Log more", [](O& o, V) { o.log_level = LogLevel::debug; }},
  {"--log-disable", "", "", kAny, "Log only errors", [](O& o, V) { o.log_level = LogLevel::error; }},
  {"-lv --verbosity --log-verbosity", "N", "LLAMA_LOG_VERBOSITY", kSized, "-v and --log-disable choose what is logged", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> logging_flags() { return kFlags; }

}  // namespace hearth
