#include "model/random/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/half.h"
#include "device/noise.h"

namespace hearth {
namespace {

// Tensors up to this size are made block by block; larger ones are pieced together from a pool.
constexpr int64_t kLargestUnpooled = 1 << 19;
constexpr int64_t kPoolWeights = 1 << 20;
constexpr int64_t kPiecesPerRow = 4;

// Where a block keeps its f16 scale, and the multiple of it that, stored next, centres the values on zero.
struct ScalePlace {
  int byte = 0;
  float centre = 0;
};

ScalePlace scale_place(WeightType type) {
  using enum WeightType;
  static const std::map<WeightType, ScalePlace> places{{Q4_1, {0, -7.5F}}, {Q5_1, {0, -15.5F}}, {Q2_K, {80, 1.5F}},
                                                       {Q3_K, {108}},      {Q4_K, {0, 7.5F}},   {Q5_K, {0, 15.5F}},
                                                       {Q6_K, {208}}};
  const auto found = places.find(type);
  return found == places.end() ? ScalePlace{} : found->second;
}

template <class T>
void store(T value, uint8_t* out) {
  std::memcpy(out, &value, sizeof value);
}

// Makes any block of an endless tensor.
class BlockMaker {
 public:
  BlockMaker(WeightType type, int64_t columns, uint64_t seed)
      : info_(weight_info(type)), place_(scale_place(type)), seed_(seed) {
    constexpr int kSampleWeights = 4096;
    std::vector<uint8_t> blocks(stored_bytes(type, kSampleWeights));
    std::vector<float> sample(kSampleWeights);
    make(0, kSampleWeights / info_.block_weights, blocks.data());
    decode_weights(type, blocks.data(), kSampleWeights, sample.data());
    double squares = 0;
    for (const float weight : sample) squares += weight * weight;
    scale_ = static_cast<float>(1 / std::sqrt(squares / kSampleWeights * static_cast<double>(columns)));
  }

  void make(int64_t first, int64_t count, uint8_t* out) const {
    for (int64_t i = 0; i < count; ++i, out += info_.block_bytes) {
      const uint64_t bits = mix_bits(seed_ + first + i);
      if (info_.block_weights == 1) {
        make_float(bits, out);
      } else {
        make_block(bits, out);
      }
    }
  }

 private:
  static float uniform(uint64_t bits) { return static_cast<float>(bits & 0xFFFF) * 0x1p-16F; }

  void make_float(uint64_t bits, uint8_t* out) const {
    const float value = (uniform(bits) + uniform(bits >> 16) - uniform(bits >> 32) - uniform(bits >> 48)) * scale_;
    if (info_.type == WeightType::F32) return store(value, out);
    store(info_.type == WeightType::F16 ? float_to_f16(value) : float_to_bf16(value), out);
  }

  void make_block(uint64_t bits, uint8_t* block) const {
    for (int byte = 0; byte < info_.block_bytes; byte += 8) {
      const uint64_t word = mix_bits(bits + byte);
      std::memcpy(block + byte, &word, std::min(8, info_.block_bytes - byte));
    }
    // Quantisers never write -128.
    if (info_.type == WeightType::Q8_0) std::replace(block, block + info_.block_bytes, 0x80, 0x81);
    const float size = scale_ * (0.5F + uniform(bits));
    const float scale = (bits >> 63) != 0 && place_.centre == 0 ? -size : size;
    if (info_.type == WeightType::MXFP4) {
      block[0] = static_cast<uint8_t>(std::lround(std::log2(size)) + 128);
    } else if (info_.type == WeightType::IQ1_M) {
      for (int nibble = 0; nibble < 4; ++nibble) {
        uint8_t& byte = block[49 + 2 * nibble];
        byte = (byte & 15) | ((float_to_f16(scale) >> (4 * nibble)) & 15) << 4;
      }
    } else {
      store(float_to_f16(scale), block + place_.byte);
      if (place_.centre != 0) store(float_to_f16(scale * place_.centre), block + place_.byte + 2);
    }
  }

  WeightInfo info_;
  ScalePlace place_;
  uint64_t seed_;
  float scale_ = 1;
};

using Pool = std::vector<uint8_t>;

// Holds kPoolWeights and one row more, so that a piece may start at any of the former.
std::shared_ptr<const Pool> shared_pool(WeightType type, int64_t columns) {
  static std::mutex mutex;
  static std::map<std::pair<WeightType, int64_t>, std::weak_ptr<const Pool>> pools;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<const Pool>& known = pools[{type, columns}];
  if (auto pool = known.lock()) return pool;
  auto pool = std::make_shared<Pool>(stored_bytes(type, kPoolWeights + columns));
  const int64_t blocks = (kPoolWeights + columns) / weight_info(type).block_weights;
  BlockMaker(type, columns, mix_bits(columns)).make(0, blocks, pool->data());
  known = pool;
  return pool;
}

}  // namespace

uint64_t seed_for(std::string_view name, uint64_t seed) {
  for (const char letter : name) seed = mix_bits(seed) + static_cast<uint8_t>(letter);
  return mix_bits(seed);
}

Tensor random_tensor(std::string name, WeightType type, int64_t columns, int64_t rows, int64_t matrices,
                     uint64_t seed) {
  const WeightInfo& info = weight_info(type);
  if (columns % info.block_weights != 0) fail("a row of {} values is no whole number of {} blocks", columns, info.name);
  const int64_t row_blocks = columns / info.block_weights;
  seed = seed_for(name, seed);
  Tensor tensor{std::move(name), type, columns, rows, matrices};
  if (columns * rows * matrices <= kLargestUnpooled) {
    tensor.read_rows = [maker = BlockMaker(type, columns, seed), row_blocks](int64_t first, int64_t count,
                                                                             uint8_t* out) {
      maker.make(first * row_blocks, count * row_blocks, out);
    };
    return tensor;
  }
  tensor.read_rows = [pool = shared_pool(type, columns), info, row_blocks, seed](int64_t first, int64_t count,
                                                                                 uint8_t* out) {
    const int64_t piece_blocks = ceil_div(row_blocks, kPiecesPerRow);
    const uint64_t last_start = kPoolWeights / info.block_weights - 1;  // all ones
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t block = 0; block < row_blocks; block += piece_blocks) {
        const uint64_t start = mix_bits(seed + row * row_blocks + block) & last_start;
        const size_t bytes = std::min(piece_blocks, row_blocks - block) * info.block_bytes;
        out = std::copy_n(pool->data() + start * info.block_bytes, bytes, out);
      }
    }
  };
  return tensor;
}

}  // namespace hearth
