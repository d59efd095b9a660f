#include <algorithm>
#include <random>

#include "base/half.h"
#include "device/cuda/gpu.h"
#include "device/cuda/harness.h"
#include "device/cuda/kernels/arguments.h"

namespace hearth::cuda {
namespace {

float half(uint32_t pair, int which) { return f16_to_float(pair >> (16 * which) & 0xFFFF); }
uint32_t pair(float low, float high) { return uint32_t{float_to_f16(high)} << 16 | float_to_f16(low); }

using Primitives = OnGpu;

// Small integers keep every result exact, so the card and the twins must give the same bits.
TEST_F(Primitives, DoWhatTheirCommentsSay) {
  const auto card = open_gpu(gpu, true);
  const Memory memory = card->allocate(32 * sizeof(PrimitiveLane));
  std::array<PrimitiveLane, 32> lanes{};
  std::mt19937 random(1);
  const auto small = [&] { return static_cast<float>(random() % 15) + 1; };
  for (PrimitiveLane& lane : lanes) {
    for (uint32_t& word : lane.a) word = pair(small(), -small());
    for (uint32_t& word : lane.b) word = pair(small(), small());
    lane.selector = random() & 0x7777;
  }
  card->copy(memory.get(), lanes.data(), sizeof lanes);
  card->launch(make_launch("primitives", 0, {1, 1, 1}, 2048,
                           PrimitivesArgs{nullptr, reinterpret_cast<PrimitiveLane*>(memory.get())}));
  card->copy(lanes.data(), memory.get(), sizeof lanes);
  card->finish();

  const auto a_at = [&](int row, int k) { return half(lanes[row % 8 * 4 + k % 8 / 2].a[k / 8 * 2 + row / 8], k % 2); };
  const auto b_at = [&](int k, int column) { return half(lanes[column * 4 + k % 8 / 2].b[k / 8], k % 2); };
  for (int index = 0; index < 32; ++index) {
    const PrimitiveLane& lane = lanes[index];
    const uint64_t bytes = uint64_t{lane.a[1]} << 32 | lane.a[0];
    for (int i = 0; i < 4; ++i) {
      float sum = 0;
      for (int k = 0; k < 16; ++k) sum += a_at(index / 4 + i / 2 * 8, k) * b_at(k, index % 4 * 2 + i % 2);
      EXPECT_EQ(lane.product[i], sum);
      EXPECT_EQ(lane.matrices[i], lanes[8 * i + index / 4].a[index % 4]);
      const auto in_column = [&](int row) { return half(lanes[8 * i + row].a[index / 8], index / 4 % 2); };
      EXPECT_EQ(lane.transposed[i], pair(in_column(index % 4 * 2), in_column(index % 4 * 2 + 1)));
      EXPECT_EQ(lane.copied[i], lanes[31 - index].a[i]);
      EXPECT_EQ(lane.permuted >> (8 * i) & 255, bytes >> (8 * (lane.selector >> (4 * i) & 7)) & 255);
    }
    const auto fused = [&](int e) {
      return (half(lane.a[0], e) - half(lane.a[1], e)) * half(lane.a[2], 1) + half(lane.a[3], e) * half(lane.b[0], e);
    };
    EXPECT_EQ(lane.masked, (lane.a[0] & lane.a[1]) | lane.a[2]);
    EXPECT_EQ(lane.fused, pair(fused(0), fused(1)));
    EXPECT_EQ(lane.packed, lane.a[0] >> 16 | lane.a[1] << 16);
    EXPECT_EQ(lane.shuffled, lanes[7].a[0] ^ lanes[index ^ 5].a[1]);
    EXPECT_EQ(lane.least, std::ranges::min(lanes, {}, [](const PrimitiveLane& each) { return each.a[2]; }).a[2]);
  }
}

}  // namespace
}  // namespace hearth::cuda
