// Spans with guesses, against one token at a time.
#include <gtest/gtest.h>

#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "model/guessing.h"
#include "model/random/random_model.h"

namespace hearth {
namespace {

class Guessing : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Runner> runner(PerSide<std::shared_ptr<Device>> devices, const Placement& placement = {}) const {
    return make_staged_runner(model_, placement, guessing_capacity(63), std::move(devices));
  }

  const Model model_ = build_model(tiny_model(GetParam(), WeightType::Q4_K));
};

TEST_P(Guessing, ChangesNoBitOnTheCpu) {
  expect_guesses_change_nothing(*runner({make_cpu_device(1)}), *runner({make_cpu_device(2)}), 180);
}

TEST_P(Guessing, ChangesNoBitAcrossDevices) {
  const auto split = runner({make_cpu_device(1), make_cpu_device(1)}, {2, model_.facts.layers});
  expect_guesses_change_nothing(*runner({make_cpu_device(1)}), *split, 60);
}

TEST_P(Guessing, ChangesNoBitOnTheReferenceDevice) {
  if (!model_.facts.recurrent) return;
  expect_guesses_change_nothing(*runner({make_reference_device()}), *runner({make_reference_device()}), 20);
}

INSTANTIATE_TEST_SUITE_P(Tiny, Guessing, testing::ValuesIn(tiny_model_names()), [](const auto& test) {
  std::string name = test.param.substr(5);
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace hearth
