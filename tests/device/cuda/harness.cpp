#include "device/cuda/harness.h"

#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "device/cuda/executable.h"
#include "device/noise.h"
#include "device/reference/reference_device.h"
#include "model/random/random_tensor.h"

namespace hearth::cuda {

void OnGpu::SetUp() {
  static const GpuSurvey kSurvey = find_gpus();
  if (kSurvey.usable.empty()) GTEST_SKIP() << "there is no GPU";
  gpu = kSurvey.usable[0];
  // For kernels that were compiled for another card: its limits, as in "75 64", the second in KiB of shared memory.
  if (const char* limits = std::getenv("HEARTH_TEST_CARD")) {
    std::istringstream(limits) >> gpu.compute_capability >> gpu.shared_memory;
    gpu.shared_memory *= 1024;
  }
}

std::unique_ptr<Executable> OnGpu::load(const Program& program, const Capacity& capacity) const {
  return std::make_unique<CudaExecutable>(program, capacity, gpu);
}

Value ProgramBuilder::value(int width, Rows rows) {
  program.values.push_back({width, rows});
  return {static_cast<int>(program.values.size()) - 1, 0, width};
}

Value ProgramBuilder::embed(const Tensor& table, float scale) {
  const Value out = value(static_cast<int>(table.columns));
  add(Embed{table, scale, out});
  return out;
}

Value ProgramBuilder::noise(int width) {
  const int columns = round_up(width, 32);
  const Tensor table = random_tensor("noise " + std::to_string(program.values.size()), WeightType::F16, columns, 64);
  return embed(table, std::sqrt(static_cast<float>(columns))).columns(0, width);
}

Program ProgramBuilder::finish(Value result, float scale, float cap) {
  const Value kept = value(result.width, Rows::outputs);
  add(KeepOutputs{result, kept});
  add(Logits{kept, scale, cap});
  return program;
}

Span make_span(int sequence, int position, int count, Role role, int outputs) {
  Span span{.sequence = sequence, .position = position, .role = role, .outputs = outputs, .return_logits = true};
  for (int i = 0; i < count; ++i) span.tokens.push_back(static_cast<Token>(mix_bits(position + i + 1) % 64));
  for (int i = 0; i < kTestPages; ++i) {
    span.pages.push_back(i * 3 % kTestPages * 4 + sequence);
    span.window_pages.push_back(i * 5 % kTestPages * 4 + sequence);
  }
  return span;
}

StepResult run_step(Executable& executable, const Step& step) {
  Exchange exchange;
  executable.run(0, step, exchange);
  return executable.collect();
}

double worst_error(const std::vector<float>& actual, const std::vector<float>& expected, int rows) {
  if (actual.size() != expected.size()) return INFINITY;
  double worst = 0;
  const size_t width = expected.size() / std::max(rows, 1);
  for (int row = 0; row < rows; ++row) {
    double error = 0, size = 0;
    for (size_t i = row * width; i < (row + 1) * width; ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (!std::isfinite(error / size)) return INFINITY;
    worst = std::max(worst, std::sqrt(error / size));
  }
  return worst;
}

void expect_like_reference(Executable& actual, const Program& program, const std::vector<Span>& spans,
                           double tolerance) {
  const auto expected = make_reference_device()->load(program, kTestCapacity);
  for (const Span& span : spans) {
    EXPECT_LT(worst_error(run_step(actual, {{span}})[0].logits, run_step(*expected, {{span}})[0].logits, span.outputs),
              tolerance)
        << span.tokens.size() << (span.role == Role::prompt ? " prompt" : " generated") << " tokens at "
        << span.position;
  }
}

std::vector<float> random_floats(size_t count, float low, float high, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<float> range(low, high);
  std::vector<float> values(count);
  for (float& value : values) value = range(random);
  return values;
}

}  // namespace hearth::cuda
