#include "device/cpu/kernels/kernels.h"

#include <fmt/ranges.h>
#include <hwy/highway.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "base/error.h"
#include "device/cpu/cpu_device.h"

namespace hearth {

// Each of the other files here fills its part of the table, in a namespace for each instruction set.
using Part = void(cpu::Kernels&);
#define HEARTH_PARTS                                                                                                 \
  add_attention, add_float_products, add_grid_points, add_inputs, add_integer_products, add_probes, add_recurrences, \
      add_repackers, add_rows
#define HEARTH_DECLARE_PARTS(TARGET, NAMESPACE) \
  namespace NAMESPACE {                         \
  Part HEARTH_PARTS;                            \
  bool extend_integer_products(cpu::Kernels&);  \
  }
HWY_VISIT_TARGETS(HEARTH_DECLARE_PARTS)

namespace {

// By Highway's number for the instruction set, the lower the better. One with an extension comes before its base.
const std::multimap<int64_t, cpu::Kernels>& supported_tables() {
  static const auto tables = [] {
    std::multimap<int64_t, cpu::Kernels> found;
    const auto add = [&](int64_t target, std::initializer_list<Part*> parts, bool (*extend)(cpu::Kernels&)) {
      if ((hwy::SupportedTargets() & target) == 0 || found.contains(target)) return;  // the baseline comes twice
      cpu::Kernels table{.name = hwy::TargetName(target)};
      for (Part* part : parts) part(table);
      if (cpu::Kernels extended = table; extend(extended)) found.emplace(target, extended);
      found.emplace(target, table);
    };
#define HEARTH_ADD_TABLE(TARGET, NAMESPACE)               \
  {                                                       \
    using namespace NAMESPACE;                            \
    add(TARGET, {HEARTH_PARTS}, extend_integer_products); \
  }
    HWY_VISIT_TARGETS(HEARTH_ADD_TABLE)
    return found;
  }();
  return tables;
}

std::atomic<const cpu::Kernels*> held_table = nullptr;

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [target, table] : supported_tables()) names.push_back(table.name);
  return names;
}

void hold_to_instruction_set(const std::string& name) { held_table = name.empty() ? nullptr : &cpu::kernels_for(name); }

const cpu::Kernels& cpu::kernels_for(const std::string& instruction_set) {
  if (const Kernels* held = held_table; held != nullptr && instruction_set.empty()) return *held;
  for (const auto& [target, table] : supported_tables()) {
    if (instruction_set.empty() || table.name == instruction_set) return table;
  }
  fail("this processor has no instruction set '{}'; it has {}", instruction_set,
       fmt::join(cpu_instruction_sets(), ", "));
}

}  // namespace hearth
