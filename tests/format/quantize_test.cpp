#include "format/quantize/quantize.h"

#include <cmath>
#include <random>

#include "format/quantize/encode.h"
#include "scratch.h"

namespace hearth {
namespace {

using enum WeightType;

std::vector<float> normal_weights(size_t count, float deviation) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> weights(count);
  for (float& weight : weights) weight = normal(random);
  return weights;
}

// The root of the squared error over that of the weights.
double relative_error(WeightType type, const std::vector<float>& weights) {
  std::vector<uint8_t> stored(stored_bytes(type, std::ssize(weights)), 0xFF);
  encode_weights(type, weights, stored.data());
  std::vector<float> decoded(weights.size());
  decode_weights(type, stored.data(), std::ssize(weights), decoded.data());
  double error = 0;
  double total = 1e-30;
  for (size_t i = 0; i < weights.size(); ++i) {
    error += std::pow(weights[i] - decoded[i], 2);
    total += std::pow(weights[i], 2);
  }
  return std::sqrt(error / total);
}

// Rounding to 2^bits even steps over the 4.7 deviations that 32 normal weights span leaves step / sqrt(12).
double plain_rounding_error(int bits) { return 4.7 / (1 << bits) / std::sqrt(12); }

constexpr std::pair<WeightType, int> kBits[] = {{Q2_K, 2}, {Q3_K, 3}, {Q4_0, 4}, {Q4_1, 4}, {Q4_K, 4},
                                                {Q5_0, 5}, {Q5_1, 5}, {Q5_K, 5}, {Q6_K, 6}, {Q8_0, 8}};

TEST(Encode, BeatsPlainRoundingAtAnyMagnitude) {
  for (const auto& [type, bits] : kBits) {
    for (const float deviation : {0.002F, 1.0F, 5000.0F}) {
      const size_t count = 16384 + weight_info(type).block_weights;  // the last batch of small blocks is partly empty
      EXPECT_LT(relative_error(type, normal_weights(count, deviation)), plain_rounding_error(bits))
          << weight_info(type).name << " " << deviation;
    }
  }
}

TEST(Encode, KeepsDegenerateBlocks) {
  std::vector<float> spike(256);
  spike[100] = -3;
  for (const auto& [type, bits] : kBits) {
    SCOPED_TRACE(weight_info(type).name);
    EXPECT_EQ(relative_error(type, std::vector<float>(256)), 0);
    for (const float constant : {0.7F, -0.7F}) EXPECT_LT(relative_error(type, std::vector<float>(256, constant)), 1e-3);
    // Each zero in the spike's group may be the difference of two f16 terms as large as the spike.
    EXPECT_LT(relative_error(type, spike), 2 * 0x1p-11 * std::sqrt(32));
    EXPECT_LE(relative_error(type, normal_weights(256, 1e-38F)), 1);  // zeros, and no NaN
  }
}

// No code of R bits a weight leaves normal weights an error below 2^-R. Part of the bits goes to scales.
TEST(Encode, TablesAndGridsComeNearTheLimitOfTheirSize) {
  for (const WeightType type : {IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ4_XS, IQ4_NL, MXFP4}) {
    SCOPED_TRACE(weight_info(type).name);
    const double limit = std::exp2(-static_cast<double>(stored_bytes(type, 256)) / 32);
    for (const float deviation : {0.002F, 1.0F, 5000.0F}) {
      EXPECT_LT(relative_error(type, normal_weights(4096, deviation)), limit * (type == MXFP4 ? 2.3 : 1.8));
    }
    EXPECT_EQ(relative_error(type, std::vector<float>(256)), 0);
    EXPECT_LT(relative_error(type, std::vector<float>(256, -0.75F)), 0.01);
    EXPECT_LE(relative_error(type, normal_weights(256, 1e-38F)), 1);
  }
}

ModelFile sixteen_layers() {
  ModelFile model;
  const auto add = [&](const std::string& name, int64_t columns, int64_t rows) {
    model.add(tensor_of_floats(name, columns, normal_weights(columns * rows, 1)));
  };
  add("token_embd.weight", 256, 300);
  add("blk.0.attn_norm.weight", 256, 1);
  add("blk.0.ffn_gate_inp.weight", 256, 2);
  add("blk.0.ffn_up_exps.bias", 256, 2);
  add("blk.0.attn_q.weight", 48, 2);
  for (int layer = 0; layer < 16; ++layer) {
    add("blk." + std::to_string(layer) + ".attn_v.weight", 256, 2);
    add("blk." + std::to_string(layer) + ".ffn_down.weight", 96, 2);
  }
  return model;
}

TEST(Mix, FavoursHalfOfTheLayersAndFitsOddRows) {
  ModelFile model = sixteen_layers();
  Recipe recipe{*find_mix("q4_k")};
  auto types = choose_types(model, recipe);
  for (int layer = 0; layer < 16; ++layer) {
    const bool favoured = std::string_view("xx..x..x..x..xxx")[layer] == 'x';
    EXPECT_EQ(types["blk." + std::to_string(layer) + ".attn_v.weight"], favoured ? Q6_K : Q4_K) << layer;
    EXPECT_EQ(types["blk." + std::to_string(layer) + ".ffn_down.weight"], favoured ? Q8_0 : Q5_0) << layer;
  }
  EXPECT_EQ(types["blk.0.attn_q.weight"], F16);
  for (const char* name : {"blk.0.attn_norm.weight", "blk.0.ffn_gate_inp.weight", "blk.0.ffn_up_exps.bias"}) {
    EXPECT_EQ(types[name], F32) << name;
  }
  EXPECT_EQ(types["token_embd.weight"], Q6_K);

  model.add(tensor_of_floats("output.weight", 256, normal_weights(512, 1)));
  types = choose_types(model, recipe);
  EXPECT_EQ(std::pair(types["token_embd.weight"], types["output.weight"]), std::pair(Q4_K, Q6_K));
  recipe.pure = true;
  recipe.embedding = Q8_0;
  types = choose_types(model, recipe);
  EXPECT_EQ(std::pair(types["token_embd.weight"], types["output.weight"]), std::pair(Q8_0, Q4_K));
  EXPECT_FALSE(find_mix("Q4"));
}

TEST(Mix, TheSmallestSpareWhatMattersMostAndOneServesExpertsAlone) {
  ModelFile model = sixteen_layers();
  Tensor experts = tensor_of_floats("blk.0.ffn_up_exps.weight", 256, normal_weights(1024, 1));
  experts.rows = experts.matrices = 2;
  model.add(experts);
  auto types = choose_types(model, {*find_mix("iq2_m")});
  EXPECT_EQ(types["blk.9.attn_v.weight"], Q4_K);
  EXPECT_EQ(types["blk.9.ffn_down.weight"], IQ4_NL);
  EXPECT_EQ(types["token_embd.weight"], Q5_K);
  EXPECT_EQ(types[experts.name], IQ2_S);
  types = choose_types(model, {*find_mix("MXFP4_MOE")});
  EXPECT_EQ(std::pair(types[experts.name], types["blk.0.attn_v.weight"]), std::pair(MXFP4, Q8_0));
  EXPECT_FALSE(find_mix("IQ2"));
}

TEST(Quantized, IsTheSameOnAnyNumberOfThreads) {
  const ModelFile model = sixteen_layers();
  const auto table = [&](int threads) {
    return read_floats(quantized(model, {*find_mix("Q4_K_M")}, threads).find("token_embd.weight"));
  };
  EXPECT_EQ(table(1), table(3));
  EXPECT_NEAR(table(3).back(), read_floats(model.find("token_embd.weight")).back(), 0.06);
}

TEST(Quantized, NamesAWeightThatCannotBeStored) {
  for (const float bad : {NAN, INFINITY, 1e9F}) {
    ModelFile model;
    model.add(tensor_of_floats("output.weight", 32, std::vector<float>(64, bad)));
    EXPECT_THAT([&] { read_floats(quantized(model, {*find_mix("Q8_0")}, 1).find("output.weight")); },
                FailsWith("tensor output.weight has the weight"));
  }
}

}  // namespace
}  // namespace hearth
