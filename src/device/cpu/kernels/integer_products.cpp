// Products of quantised panels and quantised activations.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/integer_products.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr int kWordBytes = 4 * kLanes;

// A block's scales.
template <Arithmetic A>
struct Scales {
  Floats floats[A.offsets ? 2 : 1];  // the scale, the offset
  // Each group's scale, then the offsets of each two groups as 16-bit numbers.
  Words groups[A.groups + (A.offsets ? A.groups / 2 : 0)];
};

template <int Bits, int Quads>
HWY_INLINE Words read_quad(const uint8_t* words, int quad) {
  static constexpr auto kPieces = pieces_of(Bits, Quads);
  Words bytes = hn::Zero(di32);
  HEARTH_UNROLL
  for (int n = 0; n < kMostPieces; ++n) {
    const Piece piece = kPieces[quad][n];
    Words word = load_words(words + piece.word * kWordBytes);
    word = hn::BitCast(di32, hn::ShiftRightSame(hn::BitCast(du16, word), piece.shift - piece.at));
    bytes = hn::Or(bytes, hn::And(word, hn::Set(di32, mask_of(piece))));
  }
  return bytes;
}

// In each word, bytes `low` and `high` of the quad as 16-bit numbers.
template <bool Signed>
HWY_INLINE Words spread(Words quad, uint32_t low, uint32_t high) {
  const uint32_t pattern = (low | high << 16) * (Signed ? 0x0101 : 1) + (Signed ? 0 : 0x80008000);
  const auto places = hn::Dup128VecFromValues(hn::RebindToUnsigned<decltype(di32)>(), pattern, pattern + 0x04040404,
                                              pattern + 0x08080808, pattern + 0x0C0C0C0C);
  const auto shorts = hn::BitCast(di16, hn::TableLookupBytesOr0(hn::BitCast(du8, quad), hn::BitCast(du8, places)));
  return hn::BitCast(di32, Signed ? hn::ShiftRight<8>(shorts) : shorts);
}

// A block of a band as it is kept.
template <Packing P>
struct Packed {
  static constexpr Arithmetic A = arithmetic_of(P);
  static constexpr int kBytes = P.bytes() * kLanes;
  static constexpr int kPrefetches = ceil_div(kBytes * 32 / P.block, 64);
  static constexpr bool kManyTokens = false;

  static HWY_INLINE ptrdiff_t second_band(const Tile& tile) { return tile.second_band; }

  static HWY_INLINE Floats read_float(const uint8_t* from) {
    if constexpr (P.scale_type == ScaleType::exponent) {
      const auto exponents = hn::LoadU(hn::Rebind<uint8_t, decltype(df)>(), from);
      return hn::BitCast(df, hn::ShiftLeft<23>(hn::PromoteTo(di32, exponents)));
    } else {
      return load_floats(reinterpret_cast<const hwy::If<P.scale_type == ScaleType::f16, hwy::float16_t, float>*>(from));
    }
  }

  static HWY_INLINE const Scales<A>& scales(const uint8_t* block, Scales<A>& out) {
    out.floats[0] = read_float(block);
    if constexpr (P.offsets) out.floats[1] = read_float(block + kLanes * P.scale_bytes());
    if constexpr (P.group_bits != 0) read_groups(block + P.groups_at() * kLanes, out.groups);
    return out;
  }

  static HWY_INLINE void read_groups(const uint8_t* words, Words* out) {
    constexpr int kQuads = P.group_quads();
    HEARTH_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const auto biased = hn::BitCast(du8, read_quad<P.group_bits, kQuads>(words, q));
      const Words quad = hn::BitCast(di32, hn::Sub(biased, hn::Set(du8, P.group_bias)));
      HEARTH_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (4 * q < A.groups) {
          out[4 * q + i] = A.dot == Dot::pairs ? spread<P.signed_groups>(quad, i, i)
                                               : hn::ShiftRight<24>(hn::ShiftLeftSame(quad, 24 - 8 * i));
        } else if (i < 2) {
          out[A.groups / 2 + 2 * q + i] = spread<false>(quad, 2 * i, 2 * i + 1);
        }
      }
    }
  }

  // The operand for one step through the 32 columns from `column` on.
  static HWY_INLINE Words codes(const uint8_t* block, size_t column, int step) {
    const uint8_t* words = block + P.codes_at() * kLanes + column / 32 * P.bits * kWordBytes;
    auto bytes = hn::BitCast(du8, read_quad<P.bits, 8>(words, step * A.step / 4));
    if constexpr (P.lookup) bytes = hn::TableLookupBytes(hn::LoadDup128(du8, P.table.data()), bytes);
    if constexpr (P.bias != 0 && !A.biased) bytes = hn::Sub(bytes, hn::Set(du8, P.bias));
    if constexpr (A.dot != Dot::shorts) return hn::BitCast(di32, bytes);
    const auto pairs = hn::BitCast(du16, bytes);
    return hn::BitCast(di32, step % 2 == 0 ? hn::And(pairs, hn::Set(du16, 0xFF)) : hn::ShiftRight<8>(pairs));
  }
};

// A block of a band in a strip.
template <Arithmetic Shape>
struct Unpacked {
  static constexpr Arithmetic A = Shape;
  static constexpr int kCodeBytes = A.block / A.step * kWordBytes;
  static constexpr int kBytes = sizeof(Scales<A>) + kCodeBytes;
  static constexpr int kPrefetches = 1;
  static constexpr bool kManyTokens = true;

  static HWY_INLINE ptrdiff_t second_band(const Tile& /*tile*/) { return kStripBytes / 2; }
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

template <Packing P>
void unpack(const uint8_t* __restrict band, int columns, uint8_t* __restrict out) {
  using From = Packed<P>;
  using To = Unpacked<From::A>;
  for (; columns > 0; columns -= P.block, band += From::kBytes, out += To::kBytes) {
    From::scales(band, *reinterpret_cast<Scales<From::A>*>(out + To::kCodeBytes));
    for (size_t column = 0; column < P.block; column += 32) {
      HEARTH_UNROLL
      for (int step = 0; step < 32 / From::A.step; ++step) {
        hn::Store(hn::BitCast(du8, From::codes(band, column, step)), du8, out + To::offset_of(column, step));
      }
    }
  }
}

// Multiplies 32 columns, and hands each run's accumulators to take(run's first column of the 32, token, half, sum).
template <class Block, int Tokens, class Take>
HWY_INLINE void multiply_32(const uint8_t* block, ptrdiff_t second_band, size_t block_column, const uint8_t* records,
                            size_t slab_column, const Take& take) {
  constexpr Arithmetic A = Block::A;
  constexpr InputFormat kInput = A.input();
  const uint8_t* values = records + slab_column * kInput.value_bytes;
  const uint8_t* starts = records + kInput.starts_at() + slab_column / (A.run / 4);
  HEARTH_UNROLL
  for (int first = 0; first < 32; first += A.run) {
    Words sums[Tokens][2];
    for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA {
      sums[t][half] = A.biased ? broadcast_word(starts + t * kInput.bytes() + first / A.run * 4) : hn::Zero(di32);
    });
    HEARTH_UNROLL
    for (int step = first / A.step; step < (first + A.run) / A.step; ++step) {
      const Words codes[2] = {pinned(Block::codes(block, block_column, step)),
                              pinned(Block::codes(block + second_band, block_column, step))};
      for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA {
        const Words x = broadcast_word(values + t * kInput.bytes() + step * 4);
        sums[t][half] = accumulate<A.dot>(sums[t][half], codes[half], x);
      });
    }
    for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA { take(first, t, half, sums[t][half]); });
  }
}

template <class Block, int Tokens>
HWY_INLINE void multiply_slab(Tile& tile, float* __restrict sums) {
  const uint8_t* block = tile.weights;
  const uint8_t* records = tile.input;
  const ptrdiff_t second_band = Block::second_band(tile);
  constexpr Arithmetic A = Block::A;
  constexpr InputFormat kInput = A.input();
  const auto prefetch = [&](size_t column) HEARTH_LAMBDA {
    for_each_sum<Block::kPrefetches>(
        [&](int line, int half) HEARTH_LAMBDA { hwy::Prefetch(tile.ahead + half * tile.second_band + 64 * line); });
    tile.ahead += tile.ahead_step;
    if constexpr (Block::kManyTokens) {
      constexpr int kShare = Tokens * kInput.bytes() / 8;  // of the next tile's records
      constexpr int kLines = ceil_div(kShare, 64);
      HEARTH_UNROLL
      for (int line = 0; line < kLines; ++line) hwy::Prefetch(records + 8 * kShare + column / 32 * kShare + 64 * line);
    }
  };
  const auto field = [&](int t, size_t at) HEARTH_LAMBDA { return broadcast_word(records + t * kInput.bytes() + at); };
  const auto add = [&](int t, int half, Floats a, Floats b) HEARTH_LAMBDA {
    float* sum = sums + t * kPanel + half * kLanes;
    hn::Store(hn::MulAdd(a, b, hn::Load(df, sum)), df, sum);
  };
  Scales<A> buffers[2];
  const auto read_scales = [&]() HEARTH_LAMBDA {
    return std::array{&Block::scales(block, buffers[0]), &Block::scales(block + second_band, buffers[1])};
  };
  Words totals[Tokens][2];

  if constexpr (A.block == 32) {
    const size_t columns = std::min(tile.columns, kSlab);
    for (size_t column = 0; column < columns; column += 32, block += Block::kBytes) {
      prefetch(column);
      multiply_32<Block, Tokens>(
          block, second_band, 0, records, column, [&](int first, int t, int half, Words sum) HEARTH_LAMBDA {
            totals[t][half] = first == 0 ? widen<A.dot>(sum) : hn::Add(totals[t][half], widen<A.dot>(sum));
          });
      const auto scales = read_scales();
      for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA {
        const Floats scale = hn::BitCast(df, field(t, kInput.scales_at() + column / 8));
        add(t, half, hn::ConvertTo(df, totals[t][half]), hn::Mul(scales[half]->floats[0], scale));
        if constexpr (A.offsets) {
          add(t, half, scales[half]->floats[1], hn::BitCast(df, field(t, kInput.sums_at() + column / 8)));
        }
      });
    }
  } else {
    const auto scales = read_scales();
    for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA { totals[t][half] = hn::Zero(di32); });
#pragma GCC unroll 1
    for (size_t column = 0; column < kSlab; column += 32) {
      prefetch(column);
      multiply_32<Block, Tokens>(
          block, second_band, column, records, column, [&](int first, int t, int half, Words sum) HEARTH_LAMBDA {
            const Words scaled = widen_scaled<A.dot>(sum, scales[half]->groups[column / A.group + first / A.group]);
            totals[t][half] = pinned(hn::Add(totals[t][half], scaled));
          });
    }
    for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA {
      const Floats scale = hn::BitCast(df, field(t, kInput.scales_at()));
      add(t, half, hn::ConvertTo(df, totals[t][half]), hn::Mul(scales[half]->floats[0], scale));
      if constexpr (A.offsets) {
        Words offset = hn::Zero(di32);
        HEARTH_UNROLL
        for (int pair = 0; pair < A.groups / 2; ++pair) {
          offset = accumulate<Dot::shorts>(offset, scales[half]->groups[A.groups + pair],
                                           field(t, kInput.sums_at() + 4 * pair));
        }
        add(t, half, hn::ConvertTo(df, offset), hn::Mul(scales[half]->floats[1], scale));
      }
    });
  }
}

template <class Block, int Tokens>
void multiply_tile(const Tile& given) {
  Tile tile = given;
  for (; tile.columns > 0; tile.columns -= kSlab) {
    multiply_slab<Block, Tokens>(tile, tile.sums);
    tile.weights += kSlab / Block::A.block * Block::kBytes;
    tile.input += tile.slab_stride;
  }
}

template <Packing P>
void describe(ProductKernels& product) {
  using Strip = Unpacked<Packed<P>::A>;
  product.input = Strip::A.input(P.bias);
  product.slab_bytes = kSlab / P.block * Packed<P>::kBytes;
  product.tile = {multiply_tile<Packed<P>, 1>, multiply_tile<Packed<P>, 2>};
  if constexpr (kTileTokens >= 4) product.tile[2] = multiply_tile<Packed<P>, 4>;
  if constexpr (kTileTokens >= 8) product.tile[3] = multiply_tile<Packed<P>, 8>;
  product.strip_columns = kStripBytes / 2 / (kSlab / P.block * Strip::kBytes) * kSlab;
  product.unpack = unpack<P>;
  product.strip_tile = multiply_tile<Strip, kTileTokens>;
}

template <class... Layouts>
void describe_all(Kernels& kernels, layout::List<Layouts...> /*layouts*/) {
  (describe<packing_of<Layouts>()>(kernels.products[static_cast<size_t>(Layouts::kType)]), ...);
}

}  // namespace

void add_integer_products(Kernels& kernels) {
  kernels.panel = kPanel;
  kernels.tile_tokens = kTileTokens;
  describe_all(kernels, layout::All{});
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
