#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "base/log.h"
#include "base/portable.h"
#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "model/random/random_tensor.h"

namespace hearth {

using Floats = std::vector<float>;

// Runs a test once for each instruction set that this machine has.
class EachInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { set_log_level(LogLevel::error); }

  static std::unique_ptr<Device> cpu(int threads = 1, size_t memory = 0) {
    return make_cpu_device({threads, memory, GetParam()});
  }
};

#define FOR_EACH_INSTRUCTION_SET(Suite)                                           \
  class Suite : public EachInstructionSet {};                                     \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(cpu_instruction_sets()), \
                           [](const auto& each) { return each.param; })

// Some operations with their inputs, for the tokens of one sequence.
class Rig {
 public:
  explicit Rig(int tokens) : tokens_(tokens) { program.stages.emplace_back(); }

  Floats uniform(size_t count, float low, float high) {
    Floats numbers(count);
    for (float& number : numbers) number = low + (high - low) * static_cast<float>(random_() % 65536) / 65536;
    return numbers;
  }
  Norm norm(int width) { return {width, 1e-6F, uniform(width, 0.5F, 1.5F)}; }

  Value input(Floats rows) {
    const Value value = add_value(static_cast<int>(rows.size()) / tokens_, program.stages[0].imports);
    inputs_[value.id] = std::move(rows);
    return value;
  }
  Value input(int width, float reach = 1) {
    return input(uniform(static_cast<size_t>(width) * tokens_, -reach, reach));
  }
  Value output(int width) { return add_value(width, program.stages[0].exports); }
  void add(Op op) { program.stages[0].ops.push_back(std::move(op)); }

  Capacity capacity() const { return {tokens_, 1, 2, tokens_, pages(), pages()}; }

  // Each output's rows, from steps whose sizes go round `pieces`.
  std::vector<Floats> run(const std::unique_ptr<Device>& device, const std::vector<int>& pieces = {1 << 20}) const {
    const auto executable = device->load(program, capacity());
    std::vector<Floats> outputs(program.stages[0].exports.size());
    for (int start = 0, count = 0, turn = 0; start < tokens_; start += count) {
      count = std::min(pieces[turn++ % pieces.size()], tokens_ - start);
      Span span{.sequence = 1, .position = start, .tokens = std::vector<Token>(count)};
      span.pages.resize(pages());
      std::iota(span.pages.rbegin(), span.pages.rend(), 0);
      span.window_pages = span.pages;
      Exchange exchange(program.values.size());
      for (const int id : program.stages[0].imports) {
        const ptrdiff_t width = program.values[id].width;
        exchange[id].assign(inputs_[id].begin() + start * width, inputs_[id].begin() + (start + count) * width);
      }
      executable->run(0, {{span}}, exchange);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Floats& rows = exchange[program.stages[0].exports[i]];
        outputs[i].insert(outputs[i].end(), rows.begin(), rows.end());
      }
    }
    return outputs;
  }

  Program program;

 private:
  int pages() const { return ceil_div(tokens_, kPageTokens); }

  Value add_value(int width, std::vector<int>& list) {
    list.push_back(static_cast<int>(program.values.size()));
    program.values.push_back({width});
    inputs_.emplace_back();
    return {list.back(), 0, width};
  }

  int tokens_;
  Exchange inputs_;
  std::mt19937 random_{1};
};

// Every number is within `share` of the expected output's root mean square.
inline void expect_close(const std::vector<Floats>& found, const std::vector<Floats>& expected, double share) {
  ASSERT_EQ(found.size(), expected.size());
  for (size_t output = 0; output < found.size(); ++output) {
    const Floats& numbers = expected[output];
    ASSERT_EQ(found[output].size(), numbers.size());
    const double size = std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0) /
                                  static_cast<double>(numbers.size()));
    ASSERT_GT(size, 0);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (std::abs(found[output][i] - numbers[i]) <= share * size) continue;
      FAIL() << "output " << output << "[" << i << "] is " << found[output][i] << ", not " << numbers[i];
    }
  }
}

}  // namespace hearth
