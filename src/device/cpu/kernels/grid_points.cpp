// Grid formats in bands that keep the indices of their points, and so their size; and from those to the bands of
// packing.h, in which a word is the eight codes of an octet.

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/grid_points.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr int kOctets = kSlab / 8;
constexpr int32_t kFlips = 0x11111111;  // the lowest bit of each code
constexpr int32_t kTopNibble = -0x10000000;

// Where entry k of eight lies in a word.
constexpr int nibble_at(int k) { return k % 4 * 8 + k / 4 * 4; }

HWY_INLINE Words shift_right(Words words, int bits) {
  return hn::BitCast(di32, hn::ShiftRightSame(hn::BitCast(hn::ScalableTag<uint32_t>(), words), bits));
}

// Looks up a vector's worth of indices. A broadcast and a blend for each take 5 cycles on Zen 3, a gather 10.
template <class Index>
class Gatherer {
 public:
  HWY_INLINE Gatherer(const int32_t* table, const uint8_t* indices) : table_(table), indices_(indices) {}

  // In each run of `Count` lanes, the entries for the `Count` indices from `First` on.
  template <int Count = kLanes, int First = 0>
  HWY_INLINE Words entries() {
    if constexpr (Count == 1) {
      return hn::Set(di32, table_[index<First * sizeof(Index)>()]);
    } else {
      const hn::ScalableTag<int64_t> di64;
      const Words low = entries<Count / 2, First>();
      const Words high = entries<Count / 2, First + Count / 2>();
      if constexpr (Count == 2) return hn::OddEven(high, low);
      if constexpr (Count == 4) return hn::BitCast(di32, hn::OddEven(hn::BitCast(di64, high), hn::BitCast(di64, low)));
      if constexpr (Count == 8) return hn::OddEvenBlocks(high, low);
      return hn::ConcatUpperLower(di32, high, low);
    }
  }

 private:
  // Loads are scarce, so one serves several indices, which are shifted down in turn.
  template <int Byte>
  HWY_INLINE size_t index() {
    if constexpr (Byte % 8 == 0) memcpy(&bits_, indices_ + Byte, std::min<size_t>(8, kLanes * sizeof(Index)));
    if constexpr (Byte % 8 != 0 && Byte % 2 == 0) bits_ >>= 16;
#if HWY_ARCH_X86
    if constexpr (Byte % 2 == 0) asm("" : "+Q"(bits_));  // a register whose lowest two bytes have names
#endif
    return static_cast<Index>(bits_ >> Byte % 2 * 8);
  }

  const int32_t* table_;
  const uint8_t* indices_;
  uint64_t bits_ = 0;
};

template <class Layout>
class Indexed {
  static constexpr Packing P = packing_of<Layout>();
  static constexpr int kGroups = P.groups();
  static constexpr int kOctetPoints = 8 / Layout::kPoint;
  static constexpr int kPoints = kOctets * kOctetPoints;
  static constexpr int kHighBits = Layout::kIndexBits - 8;
  static constexpr int kFlipBits = Layout::kFlipBits;

  // A block's parts after its f16 scale, in bytes for each row: group scales of 4 bits, the low bytes of the indices as
  // [points][rows], their high bits, and the signs or nudges.
  static constexpr int kGroupsAt = 2;
  static constexpr int kLowAt = kGroupsAt + kGroups / 2;
  static constexpr int kHighAt = kLowAt + kPoints;
  static constexpr int kFlipsAt = kHighAt + kPoints * kHighBits / 8;

 public:
  static constexpr int kBytes = (kFlipsAt + kFlipBits / 8) * kLanes;

  static void repack(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) {
    for (; columns > 0; columns -= kSlab, rows += Layout::kBytes, band += kBytes) {
      float scales[kLanes];
      uint8_t high[kPoints * kLanes];
      for (int row = 0; row < kLanes; ++row) {
        const uint8_t* block = rows + row * row_bytes;
        scales[row] = Layout::scale(block) * Layout::kDivisor;
        write_groups(block, row, band + kGroupsAt * kLanes);
        write_indices(block, row, band + kLowAt * kLanes, high);
        write_flips(block, row, band + kFlipsAt * kLanes);
      }
      write_floats<ScaleType::f16>(hn::LoadU(df, scales), band);
      if constexpr (kHighBits != 0) {
        for (int first = 0; first < kPoints / 4; first += 8) {
          Words quads[8];
          for (int i = 0; i < 8; ++i) quads[i] = load_words(high + (first + i) * kWordBytes);
          write_words<kHighBits, 8>(quads, band + kHighAt * kLanes + first / 8 * kHighBits * kWordBytes);
        }
      }
    }
  }

  static void look_up(const uint8_t* __restrict block, int columns, uint8_t* __restrict out) {
    static const std::vector<int32_t> kCodes = codes_of_points();
    for (; columns > 0; columns -= kSlab, block += kBytes, out += P.bytes() * kLanes) {
      alignas(64) uint8_t indices[2 * kPoints * kLanes];
      if constexpr (kHighBits != 0) join_indices(block, indices);
      const Floats scale = read_floats<ScaleType::f16>(block);
      write_floats<P.scale_type>(hn::Mul(scale, hn::Set(df, 1.0F / Layout::kDivisor)), out);
      HEARTH_UNROLL
      for (int quad = 0; quad < kGroups / 4; ++quad) {
        const Words halves = read_quad<4, kGroups / 4>(block + kGroupsAt * kLanes, quad);
        store_words(hn::Or(hn::Add(halves, halves), hn::Set(di32, 0x01010101)),
                    out + P.groups_at() * kLanes + quad * kWordBytes);
      }
      write_codes(block, kHighBits != 0 ? indices : block + kLowAt * kLanes, kCodes.data(),
                  out + P.codes_at() * kLanes);
    }
  }

 private:
  // For each index, its codes where they lie in an octet's word.
  static std::vector<int32_t> codes_of_points() {
    const auto grid = grid_of(Layout::kType);
    const auto coordinates = grid_coordinates(Layout::kType);
    std::vector<int32_t> codes(1 << Layout::kIndexBits);
    for (size_t i = 0; i < grid.size(); ++i) {
      const auto rank = static_cast<int32_t>(std::ranges::find(coordinates, grid[i]) - coordinates.begin());
      codes[i / Layout::kPoint] |= 2 * rank << nibble_at(static_cast<int>(i % Layout::kPoint));
    }
    return codes;
  }

  static HWY_INLINE void write_word(uint32_t word, int index, int row, uint8_t* words) {
    memcpy(words + index * kWordBytes + 4 * row, &word, 4);
  }

  // A group's scale is odd.
  static HWY_INLINE void write_groups(const uint8_t* __restrict block, int row, uint8_t* __restrict out) {
    HEARTH_UNROLL
    for (int first = 0; first < kGroups; first += 8) {
      uint32_t word = 0;
      HEARTH_UNROLL
      for (int k = 0; k < 8; ++k)
        word |= static_cast<uint32_t>(Layout::group_scale(block, first + k)) / 2 << nibble_at(k);
      write_word(word, first / 8, row, out);
    }
  }

  static HWY_INLINE void write_indices(const uint8_t* __restrict block, int row, uint8_t* __restrict low,
                                       uint8_t* __restrict high) {
#pragma GCC unroll 64
    for (int point = 0; point < kPoints; ++point) {
      const uint32_t index = Layout::index(block, point);
      low[point * kLanes + row] = index;
      if constexpr (kHighBits != 0) high[point * kLanes + row] = index >> 8;
    }
  }

  // Nudges are plain bits. A word of signs serves four octets, each in its own bit of every nibble. Where the eighth
  // sign follows from the others, the last word is spread over the places that this frees.
  static HWY_INLINE void write_flips(const uint8_t* __restrict block, int row, uint8_t* __restrict out) {
    if constexpr (kFlipBits <= kOctets) {
      uint32_t bits = 0;
      HEARTH_UNROLL
      for (int i = 0; i < kFlipBits; ++i) bits |= Layout::flips(block, i * kOctets / kFlipBits) << i;
      memcpy(out + row * kFlipBits / 8, &bits, kFlipBits / 8);
    } else {
      static constexpr auto kSpread = [] {
        std::array<uint32_t, 256> words{};
        for (uint32_t i = 0; i < 256 * 8; ++i)
          words[i / 8] |= (i / 8 >> i % 8 & 1) << nibble_at(static_cast<int>(i % 8));
        return words;
      }();
      uint32_t words[8] = {};
      HEARTH_UNROLL
      for (int octet = 0; octet < kOctets; ++octet)
        words[octet / 4] |= kSpread[Layout::flips(block, octet)] << octet % 4;
      HEARTH_UNROLL
      for (int i = 0; i < kFlipBits / 32; ++i) {
        write_word(kFlipBits == kSlab ? words[i] : (words[i] & ~kTopNibble) | words[7] >> 4 * i << 28, i, row, out);
      }
    }
  }

  // To 16 bits each.
  static HWY_INLINE void join_indices(const uint8_t* block, uint8_t* out) {
    HEARTH_UNROLL
    for (int i = 0; i < kPoints / 4; ++i) {
      const Words high = read_quad<kHighBits, 8>(block + kHighAt * kLanes + i / 8 * kHighBits * kWordBytes, i % 8);
      hn::StoreInterleaved2(hn::LoadU(du8, block + kLowAt * kLanes + i * kWordBytes), hn::BitCast(du8, high), du8,
                            out + 2 * i * kWordBytes);
    }
  }

  // For each four octets, a word as for signs, or with their nudges in its lowest bits.
  static HWY_INLINE void read_flips(const uint8_t* flips, Words (&words)[8]) {
    if constexpr (kFlipBits <= kOctets) {
      const Words bits = kFlipBits == kOctets
                             ? load_words(flips)
                             : hn::PromoteTo(di32, hn::LoadU(hn::Rebind<uint8_t, decltype(di32)>(), flips));
      HEARTH_UNROLL
      for (int i = 0; i < 8; ++i) words[i] = shift_right(bits, i * kFlipBits / 8);
    } else {
      const Words top = hn::Set(di32, kTopNibble);
      Words last = hn::Zero(di32);
      HEARTH_UNROLL
      for (int i = 0; i < 8; ++i) {
        words[i] = i < kFlipBits / 32 ? load_words(flips + i * kWordBytes) : shift_right(last, 4);
        if constexpr (kFlipBits != kSlab) {
          last = hn::OrAnd(shift_right(last, 4), words[i], top);
          // The top nibble becomes the exclusive or of all eight, and then that of the seven below it.
          Words folded = hn::Xor(words[i], hn::ShiftLeft<16>(words[i]));
          folded = hn::Xor(folded, hn::ShiftLeft<8>(folded));
          words[i] = hn::Xor(words[i], hn::And(hn::Xor(folded, hn::ShiftLeft<4>(folded)), top));
        }
      }
    }
  }

  static HWY_INLINE void write_codes(const uint8_t* block, const uint8_t* indices, const int32_t* table, uint8_t* out) {
    using Index = hwy::If<kHighBits == 0, uint8_t, uint16_t>;
    constexpr int kBlocksAhead = 3;
    constexpr int kLines = ceil_div(kBytes, 8 * 64);
    Words flips[8];
    read_flips(block + kFlipsAt * kLanes, flips);
    const auto next_point = [&]() HEARTH_LAMBDA {
      return Gatherer<Index>(table, std::exchange(indices, indices + kLanes * sizeof(Index))).entries();
    };
#pragma GCC unroll 1
    for (int i = 0; i < 8; ++i) {
      for (int line = 0; line < kLines; ++line)
        hwy::Prefetch(block + kBlocksAhead * kBytes + i * kBytes / 8 + 64 * line);
      HEARTH_UNROLL
      for (int octet = 0; octet < 4; ++octet, out += kWordBytes) {
        Words codes = next_point();
        if constexpr (kOctetPoints == 2) codes = hn::Or(codes, hn::ShiftLeft<4>(next_point()));
        const Words flip = kFlipBits > kOctets
                               ? shift_right(flips[i], octet)
                               : hn::BroadcastSignBit(hn::ShiftLeftSame(flips[i], 31 - octet * kFlipBits / kOctets));
        store_words(hn::OrAnd(codes, flip, hn::Set(di32, kFlips)), out);
      }
    }
  }
};

}  // namespace

void add_grid_points(Kernels& kernels) {
  for_each_layout(kernels, []<class Layout>(Layout /*layout*/, ProductKernels& product) {
    if constexpr (Layout::kGrid) {
      product.repack = Indexed<Layout>::repack;
      product.indexed_slab_bytes = Indexed<Layout>::kBytes;
      product.look_up = Indexed<Layout>::look_up;
    }
  });
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
