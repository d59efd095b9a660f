#include "base/ascii.h"
#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// Memory is sold and reported in powers of two, however the unit is spelt.
size_t to_bytes(V text) {
  const size_t unit = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string name = lower_case(trimmed(text.substr(unit)));
  const size_t power = name.empty() ? V::npos : V("mgt").find(name[0]);
  if (unit == 0 || power == V::npos || (name.size() > 1 && name.substr(1) != "b" && name.substr(1) != "ib")) {
    fail("'{}' is not a size such as 16G or 15700M", text);
  }
  const double bytes =
      static_cast<double>(to_float(text.substr(0, unit))) * static_cast<double>(size_t{1} << (20 + 10 * power));
  if (bytes < 1 || bytes > 0x1p48) fail("{} is no size that a machine has", text);
  return static_cast<size_t>(bytes);
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--gpu", "NAME,...", "", kPlan, "Plan for these cards, such as \"RTX 5060 Ti\", in place of this machine's",
   [](O& o, V v) { for (std::string& name : split_list(v)) o.plan.gpu_names.push_back(std::move(name)); }},
  {"--gpu-memory", "SIZE,...", "", kPlan, "Likewise, for cards with this much free memory, such as 16G,16G",
   [](O& o, V v) { for (const std::string& size : split_list(v)) o.plan.gpu_bytes.push_back(to_bytes(size)); }},
  {"--host-memory", "SIZE", "", kPlan, "Plan for this much free RAM (default: what is free now)",
   [](O& o, V v) { o.plan.host_bytes = to_bytes(v); }},
  {"--measure", "", "", kPlan, "Time this CPU again; its rates are otherwise kept from the first time",
   [](O& o, V) { o.plan.measure_again = true; }},
  {"-o --output", "text|json", "", kPlan, "The format (default: text)",
   [](O& o, V v) { o.plan.json = to_choice(v, "text json") == 1; }},
};
// clang-format on

}  // namespace

std::span<const Flag> plan_flags() { return kFlags; }

}  // namespace hearth
