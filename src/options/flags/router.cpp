#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"--sleep-idle-seconds", "N", "", kServe, "the model stays loaded", nullptr, "-1"},
  {"--models-dir --models-preset --models-max", "VALUE", "", kServe, "", nullptr},
  {"--models-autoload", "", "", kServe, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> router_flags() { return kFlags; }

}  // namespace hearth
