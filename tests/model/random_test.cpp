#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "base/error.h"
#include "device/reference/reference_device.h"
#include "model/harness.h"
#include "model/load.h"
#include "model/random/random_model.h"
#include "model/random/random_tensor.h"

namespace hearth {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

double root_mean_square(const std::vector<float>& numbers) {
  return std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0) / numbers.size());
}

TEST(RandomTensor, IsWellScaledInEveryTypeAndSize) {
  for (const WeightInfo& info : weight_types()) {
    for (const int64_t rows : {16, 1 << 20}) {
      const Tensor tensor = slice_rows(random_tensor("w", info.type, 1024, rows), 0, 16);
      EXPECT_NEAR(root_mean_square(read_floats(tensor)) * 32, 1, 0.25) << info.name << ' ' << rows;
    }
  }
}

TEST(RandomTensor, RowsDifferAndDoNotDependOnHowTheyAreRead) {
  const Tensor tensor = random_tensor("experts", WeightType::Q4_K, 1024, 512, 8);
  std::vector<uint8_t> all(tensor.bytes());
  tensor.read_rows(0, 4096, all.data());
  std::set<std::string> rows;
  for (int64_t i = 0; i < 4096; ++i) {
    std::string row(tensor.row_bytes(), 0);
    tensor.read_rows(i, 1, reinterpret_cast<uint8_t*>(row.data()));
    ASSERT_EQ(memcmp(row.data(), &all[i * row.size()], row.size()), 0);
    rows.insert(row);
  }
  EXPECT_EQ(rows.size(), 4096);
}

// The counts are those of the published files. The E4B's leave out the keys and values that its last layers ignore.
TEST(RandomModel, HasThePublishedNumberOfTensorsAndWeights) {
  for (const auto& [name, tensors, weights] : std::vector<std::tuple<std::string, size_t, int64_t>>{
           {"SmolLM2-135M-Instruct", 272, 134515008},
           {"Llama-3.2-1B", 147, 1235814432},
           {"Llama-3.1-8B", 292, 8030261312},
           {"Ministral-3-3B", 236, 3429006336},
           {"granite-4.1-8b", 363, 8791592960},
           {"LFM2.5-1.2B", 148, 1170340608},
           {"Qwen2.5-0.5B", 290, 494032768},
           {"qwen3-0.6b:q8_0", 310, 596049920},
           {"Qwen3-30B-A3B", 579, 30532122624},
           {"Qwen3.5-0.8B", 320, 752393024},
           {"Qwen3.5-4B", 426, 4205751296},
           {"Qwen3.5-9B", 427, 8953803264},
           {"Qwen3.6-27B", 851, 26895998464},
           {"Qwen3.6-35B-A3B:UD-Q4_K_M", 733, 34660610688},
           {"gemma-4-E4B", 666, 7518069290 - 15 * (2 * 2560 * 512 + 256) - 3 * (2 * 2560 * 1024 + 512)},
           {"gemma-4-12B", 667, 11907350576},
           {"gemma-4-26B-A4B:UD-Q4_K_M", 658, 25233142046},
           {"gemma-4-31B", 833, 30697345596},
           {"gpt-oss-20b", 459, 20914757184}}) {
    const ModelFile file = open_model("random:" + name);
    EXPECT_EQ(file.tensors.size(), tensors) << name;
    EXPECT_EQ(file.parameter_count(), weights) << name;
  }
}

TEST(RandomModel, CanBeShrunkAndChanged) {
  const ModelFacts small = build_model(open_model("random:gemma-4-E4B:Q4_0:small")).facts;
  EXPECT_EQ(std::tuple(small.layers, small.vocabulary, small.window), std::tuple(12, 2048, 48));
  EXPECT_EQ(build_model(open_model("random:LFM2.5-1.2B:block_count=3")).facts.layers, 3);
}

TEST(RandomModel, NamesWhatItDoesNotKnow) {
  EXPECT_THAT([] { open_model("random:"); }, ThrowsMessage<Error>(HasSubstr("choose from SmolLM2-135M, ")));
  EXPECT_THAT([] { open_model("random:Qwen3-0.6B:Q9"); }, ThrowsMessage<Error>(HasSubstr("'Q9'")));
}

TEST(RandomModel, TinyOnesGiveLogitsOfAUsefulSize) {
  for (const std::string& name : tiny_model_names()) {
    const ModelFile file = tiny_model(name, WeightType::Q4_K);
    EXPECT_LT(file.parameter_count(), 6'000'000) << name;
    const auto runner = run_on(make_reference_device(), build_model(file), 64);
    EXPECT_NEAR(root_mean_square(all_logits(*runner, some_tokens(8, 600), 8)), 1, 0.6) << name;
  }
}

}  // namespace
}  // namespace hearth
