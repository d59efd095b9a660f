#pragma once

#include "device/cuda/kernels/attention_parts.cuh"

// The codes of a part are [64 numbers of the row][position][eight numbers], each eight as a string of bits. They are
// copied into shared memory as they are, and decoded there to f16 a block of 64 x 64 at a time.
namespace hearth::cuda {

HEARTH_DEVICE uint8_t* packed_page(const PackedArgs& args, const RowInfo& row, int page, int kv_head) {
  const int64_t index = static_cast<int64_t>(page_id(args, row, page)) * args.kv_heads + kv_head;
  return reinterpret_cast<uint8_t*>(args.cache) + index * args.layout.bytes();
}

// In bytes from a part's codes.
HEARTH_DEVICE int eight_offset(int bits, int slot, int column) {
  return ((column / 64 * kPageTokens + slot) * 8 + column % 64 / 8) * bits;
}

// As PlainBlocks, for heads of that padded size.
template <int Size, int Columns, class Pages>
class PackedBlocks {
 public:
  using Args = PackedArgs;
  static constexpr bool kDecodes = true;
  static constexpr int kKeyBlocks = Size / 64, kValueBlocks = Columns / 64;

  HEARTH_DEVICE PackedBlocks(const Args& args, const RowInfo& row, int kv_head, Pages pages, int first_value_block)
      : args_(args), row_(row), kv_head_(kv_head), pages_(pages), first_value_block_(first_value_block) {
    if (warp_index() < 3) {
      shared_at<uint16_t>(kLevelsOffset)[thread_index()] =
          float_to_f16(args.layout.parts[warp_index()].code.levels[lane_index()]);
    }
#pragma unroll 1
    for (int block = 0; block < kPackedStages; ++block) feed(pages.first, block, block);
    wait_for_copies<kPackedStages - 1>();
    sync_block();
    decode(pages.first, 0, 0);
  }

  static HEARTH_DEVICE void ask_for(const Args& args, const RowInfo& row, int page, int kv_head) {
    prefetch(packed_page(args, row, page, kv_head), args.layout.bytes());
  }

  // While this block is multiplied, the next one is decoded and three more are on their way.
  HEARTH_DEVICE const uint8_t* next(int turn, int block) {
    wait_for_copies<kPackedStages - 2>();
    sync_block();
    feed(turn, block + kPackedStages, count_);
    decode(turn, block + 1, count_ + 1);
    return shared_memory() + count_++ % 2 * kBlockBytes;
  }

  static HEARTH_DEVICE Words<4> keys(const uint8_t* data, int eight, int half) {
    return *reinterpret_cast<const Words<4>*>(data + swizzled_keys(eight, half));
  }
  static HEARTH_DEVICE Words<4> values(const uint8_t* data, int /*block*/, int eight, int half) {
    return swizzled_values(data, eight, half);
  }

 private:
  static constexpr int kBlocks = kKeyBlocks + kValueBlocks;

  struct Place {
    int turn, part, column;
  };

  // `block` counts from the start of that turn's page.
  HEARTH_DEVICE Place place_of(int turn, int block) const {
    turn += block / kBlocks;
    block %= kBlocks;
    const bool of_keys = block < kKeyBlocks;
    const int column = 64 * (of_keys ? block : block - kKeyBlocks + first_value_block_);
    const CacheLayout& layout = args_.layout;
    const int shared = layout.parts[kSharedPart].width;
    if (!of_keys) return column < shared ? Place{turn, kSharedPart, column} : Place{turn, kValuePart, column - shared};
    if (shared == 0 || column < layout.first_value()) return {turn, kKeyPart, column};
    return {turn, kSharedPart, column - layout.first_value()};
  }

  HEARTH_DEVICE uint8_t* stage(unsigned count) const {
    return shared_memory() + kStagesOffset + count % kPackedStages * args_.stage_bytes;
  }

  // A stage is the scales, the centre and the codes. Four stages of f32 would not fit every card, so that stays in
  // place.
  HEARTH_DEVICE void feed(int turn, int block, unsigned count) const {
    const Place place = place_of(turn, block);
    if (place.turn <= pages_.last) {
      const CachePart& part = args_.layout.parts[place.part];
      const uint8_t* from = packed_page(args_, row_, pages_.page(place.turn), kv_head_);
      const int bits = part.code.bits, at = 16 * fresh(thread_index());
      uint8_t* to = stage(count) + at;
      const uint8_t* codes = from + part.codes_at + eight_offset(bits, 0, place.column) + at;
      if (at < 512 * bits && bits != 32) copy_async(to + kPackedHeaderBytes, codes);
      if (bits == 32) {
        prefetch_line(codes + 3 * at);
      } else if (bits == 16) {
        copy_async(to + kPackedHeaderBytes + 4096, codes + 4096);
      } else if (at < kPackedHeaderBytes) {
        const int group = part.code.group, run = group == 32   ? place.column / 32
                                                 : group == 64 ? place.column / 64
                                                               : place.column / 128;
        const bool present = at < 256 ? at < 128 || group == 32 : part.centred();
        const int offset = at < 256 ? part.scales_at + 128 * run + at : part.centre_at + 2 * place.column + at - 256;
        copy_async(to, from + (present ? offset : 0), present);
      }
    }
    commit_copies();
  }

  static HEARTH_DEVICE Words<4> levels_of(const uint8_t* codes, int offset, int bits, int part) {
    const auto* words = reinterpret_cast<const uint32_t*>(codes) + offset / 4;
    Words<4> levels;
    if (bits == 8) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {  // a byte under 0x64 is the half 1024 + byte
        const Halves raised = permute_bytes(words[i / 2] ^ 0x80808080, 0x64646464, i % 2 == 0 ? 0x4140 : 0x4342);
        levels[i] = halves_sub(raised, 0x64806480);
      }
      return levels;
    }
    const uint16_t* table = shared_at<uint16_t>(kLevelsOffset) + kMostLevels * part;
    const uint64_t string = (uint64_t{words[1]} << 32 | words[0]) >> offset % 4 * 8;
    const uint32_t mask = (1U << bits) - 1;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto two = static_cast<uint32_t>(string >> 2 * i * bits);
      levels[i] = table[two & mask] | static_cast<uint32_t>(table[two >> bits & mask]) << 16;
    }
    return levels;
  }

  // Four threads take a key.
  HEARTH_DEVICE void decode(int turn, int block, unsigned count) const {
    const Place place = place_of(turn, block);
    if (place.turn > pages_.last) return;
    const CachePart& part = args_.layout.parts[place.part];
    const int bits = part.code.bits, thread = fresh(thread_index()), row = thread >> 2, slot = interleave(row);
    const uint8_t* header = stage(count);
    const uint8_t* codes = header + kPackedHeaderBytes;
#pragma unroll 1
    for (int eight = thread & 3; eight < 8; eight += 4) {
      const int offset = (8 * slot + eight) * bits;
      Words<4> numbers;
      if (bits == 32) {
        const uint8_t* page = packed_page(args_, row_, pages_.page(place.turn), kv_head_);
        const auto* x =
            reinterpret_cast<const Floats*>(page + part.codes_at + eight_offset(32, 0, place.column) + offset);
#pragma unroll
        for (int i = 0; i < 4; ++i) numbers[i] = to_halves(x[i / 2][i % 2 * 2], x[i / 2][i % 2 * 2 + 1]);
      } else if (bits == 16) {
        numbers = *reinterpret_cast<const Words<4>*>(codes + offset);
#pragma unroll
        for (int i = 0; i < 4 && part.type == CacheType::bf16; ++i)
          numbers[i] = to_halves(bf16_to_float(numbers[i] & 0xFFFF), bf16_to_float(numbers[i] >> 16));
      } else {
        const Halves scale =
            0x10001U * reinterpret_cast<const uint16_t*>(header)[part.code.group == 32 ? eight / 4 * 64 + slot : slot];
        Words<4> centre = reinterpret_cast<const Words<4>*>(header + 256)[eight];
        if (slot == 0 && pages_.page(place.turn) == 0 && part.centred() && place.column + 8 * eight < part.width) {
          const float* first = args_.first_centres + kv_head_ * args_.head_size + part.first + place.column + 8 * eight;
#pragma unroll
          for (int i = 0; i < 4; ++i) centre[i] = pack_halves(first[2 * i], first[2 * i + 1]);
        }
        const Words<4> levels = levels_of(codes, offset, bits, place.part);
#pragma unroll
        for (int i = 0; i < 4; ++i) numbers[i] = halves_fma(levels[i], scale, centre[i]);
      }
      *shared_at<Words<4>>(static_cast<int>(count % 2) * kBlockBytes + swizzled(row, eight)) = numbers;
    }
  }

  const Args& args_;
  const RowInfo& row_;
  int kv_head_;
  Pages pages_;
  int first_value_block_;
  unsigned count_ = 0;
};

}  // namespace hearth::cuda
