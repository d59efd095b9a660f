// Products of quantised panels and quantised activations.

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/integer_products.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

// A block's scales.
template <Arithmetic A>
struct Scales {
  Floats floats[A.offsets ? 2 : 1];  // the scale, the offset
  // Each group's scale, then the offsets of each two groups as 16-bit numbers.
  Words groups[A.groups + (A.offsets ? A.groups / 2 : 0)];
};

constexpr uint32_t kNoByte = 0x80;

// In each word, bytes `low` and `high` of the quad as 16-bit numbers.
template <bool Signed>
HWY_INLINE Words spread(Words quad, uint32_t low, uint32_t high) {
  const uint32_t pattern =
      Signed ? (low << 8 | high << 24) + kNoByte * 0x10001 : (low | high << 16) + kNoByte * 0x1000100;
  const auto places = hn::Dup128VecFromValues(hn::RebindToUnsigned<decltype(di32)>(), pattern, pattern + 0x04040404,
                                              pattern + 0x08080808, pattern + 0x0C0C0C0C);
  const auto shorts = hn::BitCast(di16, hn::TableLookupBytesOr0(hn::BitCast(du8, quad), hn::BitCast(du8, places)));
  return hn::BitCast(di32, Signed ? hn::ShiftRight<8>(shorts) : shorts);
}

// A block of a band as it is kept.
template <Packing P, Dot Best>
class Packed {
 public:
  static constexpr Arithmetic A = arithmetic_of(P, Best);
  static constexpr int kBytes = P.bytes() * kLanes;
  static constexpr int kPrefetches = ceil_div(kBytes * 32 / P.block, 64);

  HWY_INLINE explicit Packed(const Tile& tile) : table_(hn::LoadDup128(du8, tile.table->data())) {}

  static HWY_INLINE const uint8_t* block(const Tile& tile, int band) { return tile.weights + band * tile.second_band; }

  static HWY_INLINE const Scales<A>& scales(const uint8_t* block, Scales<A>& out) {
    out.floats[0] = read_floats<P.scale_type>(block);
    if constexpr (P.offsets) out.floats[1] = read_floats<P.scale_type>(block + kLanes * P.scale_bytes());
    if constexpr (P.group_bits != 0) read_groups(block + P.groups_at() * kLanes, out.groups);
    return out;
  }

  // The operand for one step through the 32 columns from `column` on.
  HWY_INLINE Words codes(const uint8_t* block, size_t column, int step) const {
    const uint8_t* words = block + P.codes_at() * kLanes + column / 32 * P.bits * kWordBytes;
    auto bytes = hn::BitCast(du8, read_quad<P.bits, 8>(words, step * A.step / 4));
    if constexpr (P.lookup) bytes = hn::TableLookupBytes(table_, bytes);
    if constexpr (P.biased && !A.biased) bytes = hn::Sub(bytes, hn::Set(du8, 128));
    if constexpr (A.dot != Dot::shorts) return hn::BitCast(di32, bytes);
    const auto pairs = hn::BitCast(du16, bytes);
    return hn::BitCast(di32, step % 2 == 0 ? hn::And(pairs, hn::Set(du16, 0xFF)) : hn::ShiftRight<8>(pairs));
  }

 private:
  static HWY_INLINE void read_groups(const uint8_t* words, Words* out) {
    constexpr int kQuads = P.group_quads();
    HEARTH_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const auto biased = hn::BitCast(du8, read_quad<P.group_bits, kQuads>(words, q));
      const Words quad = hn::BitCast(di32, hn::Sub(biased, hn::Set(du8, P.group_bias)));
      HEARTH_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (4 * q < A.groups) {
          out[4 * q + i] = A.narrow ? spread<P.signed_groups>(quad, i, A.dot == Dot::pairs ? i : kNoByte)
                                    : hn::ShiftRight<24>(hn::ShiftLeftSame(quad, 24 - 8 * i));
        } else if (i < 2) {
          out[A.groups / 2 + 2 * q + i] = spread<false>(quad, 2 * i, 2 * i + 1);
        }
      }
    }
  }

  hn::Vec<decltype(du8)> table_;
};

// A block of a band in a strip.
template <Arithmetic Shape>
struct Unpacked {
  static constexpr Arithmetic A = Shape;
  static constexpr int kCodeBytes = A.block / A.step * kWordBytes;
  static constexpr int kBytes = sizeof(Scales<A>) + kCodeBytes;
  static constexpr int kPrefetches = ceil_div(kLanes, 4);

  HWY_INLINE explicit Unpacked(const Tile& /*tile*/) {}

  static HWY_INLINE uint8_t* block(const Tile& tile, int band) { return tile.strip + band * (kStripBytes / 2); }
  static HWY_INLINE Scales<A>& scales_in(uint8_t* block) { return *reinterpret_cast<Scales<A>*>(block + kCodeBytes); }
  static HWY_INLINE const Scales<A>& scales(const uint8_t* block, Scales<A>& /*unused*/) {
    return *reinterpret_cast<const Scales<A>*>(block + kCodeBytes);
  }
  static HWY_INLINE size_t offset_of(size_t column, int step) {
    return column * (kWordBytes / A.step) + step * kWordBytes;
  }
  static HWY_INLINE Words codes(const uint8_t* block, size_t column, int step) {
    return load_words(block + offset_of(column, step));
  }
};

// Multiplies a panel by some tokens. With `Unpacks`, it leaves the decoded weights in the strip for further tiles.
template <class Block, int Tokens, bool Unpacks>
class TileProduct {
 public:
  HWY_INLINE explicit TileProduct(const Tile& tile) : tile_(tile), reader_(tile) {}

  HWY_INLINE void run() {
    for (; tile_.columns > 0; tile_.columns -= kSlab, tile_.input += tile_.slab_stride) {
      if constexpr (A.block == kSlab) {
        multiply_slab();
      } else {
        const size_t columns = std::min(tile_.columns, kSlab);
        for (size_t column = 0; column < columns; column += 32) multiply_block(column);
      }
    }
  }

 private:
  static constexpr Arithmetic A = Block::A;
  static constexpr InputFormat kInput = A.input();
  using Strip = Unpacked<A>;

  HWY_INLINE const uint8_t* block(int band) const { return Block::block(tile_, band); }
  HWY_INLINE uint8_t* strip_block(int band) const { return Strip::block(tile_, band); }
  HWY_INLINE const uint8_t* record(int token) const { return tile_.input + token * kInput.bytes(); }
  HWY_INLINE Floats field(int token, size_t at) const { return hn::BitCast(df, broadcast_word(record(token) + at)); }
  HWY_INLINE float* sum(int token, int band) const { return tile_.sums + token * kPanel + band * kLanes; }

  HWY_INLINE const Scales<A>& scales(int band, Scales<A>& buffer) const {
    return Block::scales(block(band), Unpacks ? Strip::scales_in(strip_block(band)) : buffer);
  }

  HWY_INLINE void next_block() {
    tile_.weights += Block::kBytes;
    tile_.strip += Strip::kBytes;
  }

  HWY_INLINE void prefetch(size_t column) {
    for_each_sum<Block::kPrefetches>(
        [&](int line, int band) HEARTH_LAMBDA { hwy::Prefetch(tile_.ahead + band * tile_.second_band + 64 * line); });
    tile_.ahead += tile_.ahead_step;
    if constexpr (Tokens == kTileTokens && (Unpacks || hwy::IsSame<Block, Strip>())) {
      constexpr int kShare = Tokens * kInput.bytes() / 8;  // of the next tile's records
      constexpr int kLines = ceil_div(kShare, 64);
      HEARTH_UNROLL
      for (int line = 0; line < kLines; ++line) hwy::Prefetch(record(Tokens) + column / 32 * kShare + 64 * line);
    }
  }

  // The group that begins `first` into the 32 columns from `column` on.
  HWY_INLINE void multiply_group(size_t column, int first, Words (&dots)[Tokens][2]) const {
    const size_t block_column = A.block == kSlab ? column : 0;
    const size_t start_at = kInput.starts_at() + column / (A.group / 4) + first / A.group * 4;
    for_each_sum<Tokens>([&](int t, int band) HEARTH_LAMBDA {
      dots[t][band] = A.biased ? broadcast_word(record(t) + start_at) : hn::Zero(di32);
    });
    HEARTH_UNROLL
    for (int step = first / A.step; step < (first + A.group) / A.step; ++step) {
      const Words codes[2] = {pinned(reader_.codes(block(0), block_column, step)),
                              pinned(reader_.codes(block(1), block_column, step))};
      HEARTH_UNROLL
      for (int t = 0; t < Tokens; ++t) {
        const Words x = values_at<A.dot>(record(t) + column * kInput.value_bytes, step);
        dots[t][0] = accumulate<A.dot>(dots[t][0], codes[0], x, step);
        dots[t][1] = accumulate<A.dot>(dots[t][1], codes[1], x, step);
      }
      if constexpr (Unpacks) {
        store_words(codes[0], strip_block(0) + Strip::offset_of(block_column, step));
        store_words(codes[1], strip_block(1) + Strip::offset_of(block_column, step));
      }
    }
  }

  // 32 columns with a float scale of their own.
  HWY_INLINE void multiply_block(size_t column) {
    prefetch(column);
    Words dots[Tokens][2];
    multiply_group(column, 0, dots);
    Scales<A> buffers[2];
    const Scales<A> both[2] = {scales(0, buffers[0]), scales(1, buffers[1])};
    HEARTH_UNROLL
    for (int t = 0; t < Tokens; ++t) {
      const Floats scale = field(t, kInput.scales_at() + column / 8);
      const Floats values = A.offsets ? field(t, kInput.sums_at() + column / 8) : scale;
      HEARTH_UNROLL
      for (int band = 0; band < 2; ++band) {
        const Floats dot = hn::ConvertTo(df, widen<A.dot>(dots[t][band]));
        Floats total = hn::MulAdd(dot, hn::Mul(both[band].floats[0], scale), hn::Load(df, sum(t, band)));
        if constexpr (A.offsets) total = hn::MulAdd(both[band].floats[1], values, total);
        hn::Store(total, df, sum(t, band));
      }
    }
    next_block();
  }

  // A block of 256 columns, whose groups are scaled as integers.
  HWY_INLINE void multiply_slab() {
    Scales<A> buffers[2];
    const Scales<A>* both[2] = {&scales(0, buffers[0]), &scales(1, buffers[1])};
    Words totals[Tokens][2];
    for_each_sum<Tokens>([&](int t, int band) HEARTH_LAMBDA { totals[t][band] = hn::Zero(di32); });
#pragma GCC unroll 1
    for (size_t column = 0; column < kSlab; column += 32) {
      prefetch(column);
      HEARTH_UNROLL
      for (int first = 0; first < 32; first += A.group) {
        Words dots[Tokens][2];
        multiply_group(column, first, dots);
        for_each_sum<Tokens>([&](int t, int band) HEARTH_LAMBDA {
          const Words scale = both[band]->groups[column / A.group + first / A.group];
          totals[t][band] = add_group<A>(totals[t][band], dots[t][band], scale);
        });
      }
    }
    // A token's results are stored together, since a store makes the compiler read the scales again.
    HEARTH_UNROLL
    for (int t = 0; t < Tokens; ++t) {
      const Floats dots[2] = {scaled(t, totals[t][0], *both[0]), scaled(t, totals[t][1], *both[1])};
      const Floats scale = field(t, kInput.scales_at());
      hn::Store(hn::MulAdd(dots[0], scale, hn::Load(df, sum(t, 0))), df, sum(t, 0));
      hn::Store(hn::MulAdd(dots[1], scale, hn::Load(df, sum(t, 1))), df, sum(t, 1));
    }
    next_block();
  }

  // A slab's product but for the token's scale.
  HWY_INLINE Floats scaled(int token, Words total, const Scales<A>& scales) const {
    const Floats dot = hn::Mul(hn::ConvertTo(df, total), scales.floats[0]);
    if constexpr (A.offsets) {
      const auto sums = [&](int pair)
                            HEARTH_LAMBDA { return broadcast_word(record(token) + kInput.sums_at() + 4 * pair); };
      Words offset = dot_shorts(sums(0), scales.groups[A.groups]);
      HEARTH_UNROLL
      for (int pair = 1; pair < A.groups / 2; ++pair) {
        offset = accumulate_shorts<A.dot, A.fused>(offset, sums(pair), scales.groups[A.groups + pair]);
      }
      return hn::MulAdd(hn::ConvertTo(df, offset), scales.floats[1], dot);
    }
    return dot;
  }

  Tile tile_;
  Block reader_;
};

template <class Block, int Tokens, bool Unpacks = false>
void multiply_tile(const Tile& tile) {
  TileProduct<Block, Tokens, Unpacks>(tile).run();
}

template <class Block>
TileKernels tiles_of() {
  TileKernels tiles{nullptr, multiply_tile<Block, 1>, multiply_tile<Block, 2>};
  if constexpr (kTileTokens >= 4) {
    tiles[3] = multiply_tile<Block, 3>;
    tiles[4] = multiply_tile<Block, 4>;
  }
  if constexpr (kTileTokens >= 8) {
    tiles[6] = multiply_tile<Block, 6>;
    tiles[8] = multiply_tile<Block, 8>;
  }
  return tiles;
}

// For the ceiling: the fastest multiply-add, with nothing loaded, widened or scaled. Returns how many it did.
template <Dot Kind>
int64_t multiply_add(int rounds) {
  constexpr int kPairs = std::max(kTileTokens, 6);
  Words sums[kPairs][2];
  Words codes = hn::Iota(di32, rounds);
  const Words x = pinned(hn::Set(di32, 0x01020304));
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { sums[i][half] = hn::Set(di32, 2 * i + half); });
  for (int round = 0; round < rounds; ++round) {
    for_each_sum<4 * kPairs>([&](int i, int half) HEARTH_LAMBDA {
      codes = pinned(codes);  // or one product would serve all
      sums[i % kPairs][half] = accumulate<Kind>(sums[i % kPairs][half], codes, x, 0);
    });
  }
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { codes = hn::Xor(codes, sums[i][half]); });
  hwy::PreventElision(hn::GetLane(codes));
  return int64_t{rounds} * 4 * kPairs * kPanel * 4;
}

template <Dot Best>
void describe(Kernels& kernels) {
  kernels.multiply_add = multiply_add<Best>;
  for_each_layout(kernels, []<class Layout>(Layout /*layout*/, ProductKernels& product) {
    using Block = Packed<packing_of<Layout>(), Best>;
    using Strip = Unpacked<Block::A>;
    constexpr int kBlocks = kSlab / Layout::kWeights;
    const Levels levels = levels_of<Layout>();
    product.input = Block::A.input(levels);
    product.table = levels.table;
    product.slab_bytes = kBlocks * Block::kBytes;
    product.tiles = tiles_of<Block>();
    // Two slabs of 16-bit codes would crowd their records out of the L1 cache.
    product.strip_columns = (Block::A.dot == Dot::shorts ? 1 : kStripBytes / 2 / (kBlocks * Strip::kBytes)) * kSlab;
    product.unpacking_tile = multiply_tile<Block, kTileTokens, true>;
    product.strip_tiles = tiles_of<Strip>();
#if HWY_TARGET == HWY_AVX3_DL
    // Zen has pipes for vpmaddwd and vpaddd beside the two that vpdpbusd keeps busy. Intel's cores have only those two.
    if constexpr (Block::A.narrow) {
      if (__builtin_cpu_is("amd") != 0)
        product.strip_tiles[kTileTokens] = multiply_tile<Unpacked<unfused(Block::A)>, kTileTokens>;
    }
#endif
  });
}

}  // namespace

void add_integer_products(Kernels& kernels) {
  kernels.panel = kPanel;
  kernels.tile_tokens = kTileTokens;
  describe<kOwnDot>(kernels);
}

// Changes a table to one for Dot::extension, if the processor has that.
bool extend_integer_products([[maybe_unused]] Kernels& kernels) {
#if HWY_ARCH_ARM || HWY_TARGET == HWY_AVX2
#if HWY_ARCH_ARM
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return false;
  kernels.name = "NEON_DOT";
#else
  if (__builtin_cpu_supports("avxvnni") == 0) return false;
  kernels.name = "AVX_VNNI";
#endif
  describe<Dot::extension>(kernels);
  return true;
#else
  return false;
#endif
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
