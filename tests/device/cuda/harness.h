#pragma once

#include <gtest/gtest.h>

#include "device/cuda/cuda_device.h"

// These tests are linked twice: with the emulator, and with the CUDA runtime, where they need a card.
namespace hearth::cuda {

class OnGpu : public testing::Test {
 protected:
  void SetUp() override;

  // Without the self-check, which has tests of its own.
  std::unique_ptr<Executable> load(const Program& program, const Capacity& capacity) const;
  bool emulated() const { return gpu.name == "an emulated card"; }

  GpuInfo gpu;
};

// A one-stage program under construction.
struct ProgramBuilder {
  Value value(int width, Rows rows = Rows::all);
  Value embed(const Tensor& table, float scale = 1);
  Value noise(int width);  // a row of unit size for each of 64 tokens
  void add(Op op) { program.stages[0].ops.push_back(std::move(op)); }
  Program finish(Value result, float scale = 1, float cap = 0);

  Program program{.stages = {Stage{}}};
};

constexpr int kTestPages = 8;  // for each sequence
constexpr Capacity kTestCapacity{320, 320, 4, kTestPages * kPageTokens, 4 * kTestPages, 4 * kTestPages};

// Seeded tokens below 64, on scattered pages, with the logits of the last `outputs`.
Span make_span(int sequence, int position, int count, Role role, int outputs);

StepResult run_step(Executable& executable, const Step& step);

// |actual - expected| / |expected| for the worst row; infinite if anything is not a number.
double worst_error(const std::vector<float>& actual, const std::vector<float>& expected, int rows);

// Runs the spans one after another on both devices.
void expect_like_reference(Executable& actual, const Program& program, const std::vector<Span>& spans,
                           double tolerance);

std::vector<float> random_floats(size_t count, float low, float high, uint64_t seed);

}  // namespace hearth::cuda
