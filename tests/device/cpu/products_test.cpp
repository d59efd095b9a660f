#include <cstring>

#include "device/cpu/rig.h"
#include "format/grids.h"
#include "format/layouts.h"

namespace hearth {
namespace {

FOR_EACH_INSTRUCTION_SET(Products);

// A whole slab and a part of one, or several strips.
int columns_for(const WeightInfo& info) { return info.block_weights == 256 ? 1536 : 1376; }

// Inputs of -1, 0 and 1 are quantised exactly, and to the largest integers there are. The first rows have one sign.
Value extreme_input(Rig& rig, int tokens, int columns) {
  Floats rows = rig.uniform(static_cast<size_t>(tokens) * columns, -1.5F, 1.5F);
  for (float& number : rows) number = std::round(number * 0.99F);
  std::fill_n(rows.begin(), columns, 1.0F);
  std::fill_n(rows.begin() + columns, columns, -1.0F);
  return rig.input(rows);
}

Tensor tensor_of(WeightType type, int columns, const std::vector<uint8_t>& bytes) {
  const size_t row_bytes = stored_bytes(type, columns);
  return {
      "made",
      type,
      columns,
      static_cast<int64_t>(bytes.size() / row_bytes),
      1,
      [=](int64_t first, int64_t count, uint8_t* out) { memcpy(out, &bytes[first * row_bytes], count * row_bytes); }};
}

template <class Layout>
Floats scales_of(const uint8_t* block) {
  Floats scales{Layout::scale(block), Layout::offset(block)};
  for (int g = 0; g < Layout::kWeights / Layout::kGroup; ++g) {
    scales.push_back(static_cast<float>(Layout::group_scale(block, g)));
    scales.push_back(static_cast<float>(Layout::group_offset(block, g)));
  }
  return scales;
}

// Row r has the byte r wherever that changes no scale, so some rows have only the largest or the smallest code.
template <class Layout>
Tensor extreme_tensor() {
  const Tensor random = random_tensor("extreme", Layout::kType, Layout::kWeights, 256);
  std::vector<uint8_t> bytes(random.bytes());
  random.read_rows(0, 256, bytes.data());
  for (int at = 0; at < Layout::kBytes; ++at) {
    std::vector<uint8_t> changed(bytes.begin(), bytes.begin() + Layout::kBytes);
    changed[at] ^= 0xFF;
    if (scales_of<Layout>(changed.data()) != scales_of<Layout>(bytes.data())) continue;
    for (int row = 0; row < 256; ++row) bytes[row * Layout::kBytes + at] = row;
  }
  return tensor_of(Layout::kType, Layout::kWeights, bytes);
}

Rig product_of(const Tensor& weight, int tokens, bool extreme) {
  Rig rig(tokens);
  const auto columns = static_cast<int>(weight.columns);
  const Value in = extreme ? extreme_input(rig, tokens, columns) : rig.input(columns);
  rig.add(Linear{in, {}, {{.main = {weight}, .out = rig.output(static_cast<int>(weight.rows))}}});
  return rig;
}

TEST_P(Products, AreExactOnInputsThatNeedNoRounding) {
  for (const WeightInfo& info : weight_types()) {
    SCOPED_TRACE(info.name);
    const Rig rig = product_of(random_tensor("w", info.type, columns_for(info), 37), 31, true);
    expect_close(rig.run(cpu()), rig.run(make_reference_device()), 2e-5);
  }
}

TEST_P(Products, DoNotOverflowOnExtremeWeights) {
  for (const WeightInfo& info : weight_types()) {
    if (info.block_weights == 1) continue;
    SCOPED_TRACE(info.name);
    const Tensor weight = layout::visit(info.type, []<class Layout>(Layout) { return extreme_tensor<Layout>(); });
    const Rig rig = product_of(weight, 25, true);
    const auto expected = rig.run(make_reference_device());
    expect_close(rig.run(cpu()), expected, 2e-5);
    expect_close(rig.run(cpu(), {1}), expected, 2e-5);
  }
}

// Inputs of one sign and nearly one size give the largest sums, and many of them are rounded up.
TEST_P(Products, KeepSumsInSixteenBitsWhateverTheRounding) {
  for (const WeightInfo& info : weight_types()) {
    if (info.block_weights == 1) continue;
    SCOPED_TRACE(info.name);
    const Tensor weight = layout::visit(info.type, []<class Layout>(Layout) { return extreme_tensor<Layout>(); });
    constexpr int kTokens = 96;
    Floats rows;
    for (int token = 0; token < kTokens; ++token) {
      for (int i = 0; i < info.block_weights; ++i) {
        rows.push_back((token % 2 == 0 ? 1.0F : -1.0F) *
                       (i == token % 32 ? 1 : 1 - 0.007F * static_cast<float>(token)));
      }
    }
    Rig rig(kTokens);
    rig.add(Linear{rig.input(rows), {}, {{.main = {weight}, .out = rig.output(256)}}});
    const Floats found = rig.run(cpu())[0];
    const Floats expected = rig.run(make_reference_device())[0];
    // Rounding moves an input by up to a thirtieth. A sum that wraps changes its sign.
    for (int row = 0; row < 256; ++row) {
      Floats weights(info.block_weights);
      std::vector<uint8_t> stored(weight.row_bytes());
      weight.read_rows(row, 1, stored.data());
      decode_weights(info.type, stored.data(), info.block_weights, weights.data());
      float most = 0;
      for (const float each : weights) most += std::abs(each);
      for (int at = row; at < kTokens * 256; at += 256) ASSERT_NEAR(found[at], expected[at], most / 25) << at;
    }
  }
}

// For uniform inputs, the worst case for formats whose sums limit the inputs' range. Their weights are far coarser.
double rounding_tolerance(const WeightInfo& info) {
  if (info.name.starts_with("IQ4")) return 0.15;
  if (info.name.starts_with("IQ2") || info.type == WeightType::IQ3_XXS) return 0.125;
  if (info.type == WeightType::Q5_K || info.type == WeightType::Q5_1) return 0.03;
  return info.block_weights == 1 ? 2e-5 : 0.025;
}

TEST_P(Products, RoundInputsFinelyAndAlikeInEveryTileAndFromTheFile) {
  for (const WeightInfo& info : weight_types()) {
    SCOPED_TRACE(info.name);
    Tensor weight = random_tensor("w", info.type, columns_for(info), 70);
    std::vector<uint8_t> mapping(weight.bytes());
    weight.read_rows(0, weight.rows, mapping.data());
    weight.mapped = mapping.data();
    const Rig rig = product_of(weight, 39, false);
    const auto whole = rig.run(cpu());
    expect_close(whole, rig.run(make_reference_device()), rounding_tolerance(info));
    EXPECT_EQ(rig.run(cpu(3), {1, 2, 3, 4, 6, 8, 15}), whole);
    EXPECT_EQ(rig.run(cpu(7), {1, 5, 33}), whole);  // so many threads keep a grid format's indices
    EXPECT_EQ(rig.run(cpu(2, 1), {1, 2, 36}), whole);
  }
}

TEST_P(Products, ApplyNormBiasAndActivationAcrossTypes) {
  for (const Activation activation : {Activation::silu, Activation::gelu, Activation::clamped_silu}) {
    Rig rig(300);
    const auto affine = [&](const char* name, WeightType type) {
      return Affine{random_tensor(name, type, 256, 43), rig.uniform(43, -9, 9)};
    };
    const Value in = extreme_input(rig, 300, 512).columns(256, 256);
    rig.add(Linear{in,
                   {256, 1e-6F, Floats(256, 3)},
                   {{affine("a", WeightType::Q4_K), activation, affine("b", WeightType::Q8_0), {}, rig.output(43)},
                    {affine("c", WeightType::F16), activation, {}, rig.input(50, 9).columns(7, 43), rig.output(43)},
                    {.main = affine("d", WeightType::Q6_K), .out = rig.output(43)}}});
    const auto whole = rig.run(cpu(17));
    expect_close(whole, rig.run(make_reference_device()), 2e-5);
    EXPECT_EQ(rig.run(cpu(), {7}), whole);
  }
}

TEST_P(Products, OfExpertsFollowTheRouter) {
  for (const auto& [type, tolerance] : {std::pair{WeightType::F32, 2e-5}, {WeightType::MXFP4, 0.08}}) {
    Rig rig(45);
    const auto affine = [&, type](const char* name, int columns, int rows) {
      return Affine{random_tensor(name, type, columns, rows, 7), rig.uniform(7 * rows, -1, 1)};
    };
    Floats logits = rig.uniform(45 * 7, -2, 2);
    for (float& logit : logits) logit = std::round(logit);  // with ties
    rig.add(Experts{rig.input(288), rig.norm(288), rig.input(logits), 3, affine("gate", 288, 96), affine("up", 288, 96),
                    affine("down", 96, 40), Activation::gelu, rig.uniform(7, 0.5F, 1.5F), rig.output(40)});
    const auto whole = rig.run(cpu());
    expect_close(whole, rig.run(make_reference_device()), tolerance);
    EXPECT_EQ(rig.run(cpu(5), {1, 9}), whole);
    EXPECT_EQ(rig.run(cpu(2, 1)), whole);
  }
}

TEST_P(Products, KeepWeightsNearTheFilesSizeWhenMemoryIsShort) {
  for (const WeightInfo& info : weight_types()) {
    SCOPED_TRACE(info.name);
    const Tensor weight = random_tensor("w", info.type, 2048, 2048);
    Rig rig = product_of(weight, 1, false);
    rig.add(Linear{rig.input(2048), {}, {{.main = {weight}, .out = rig.output(2048)}}});
    const Footprint roomy = cpu()->measure(rig.program, rig.capacity());
    const size_t allowed = weight.bytes() * 105 / 100;
    const Footprint tight = cpu(1, roomy.scratch + allowed)->measure(rig.program, rig.capacity());
    EXPECT_GE(tight.weights, weight.bytes());
    EXPECT_LE(tight.weights, allowed);
    EXPECT_EQ(roomy.weights > allowed, !grid_of(info.type).empty());
    EXPECT_LT(cpu(1, weight.bytes() / 2)->measure(rig.program, rig.capacity()).weights, weight.bytes() / 2);
  }
}

}  // namespace
}  // namespace hearth
