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

// Gives every thread of a block each page's blocks of keys, and then those of values from `first_value_block` on.
template <int KeyBlocks, int ValueBlocks>
class PackedBlocks {
 public:
  using Args = PackedArgs;
  static constexpr bool kDecodes = true;

  HEARTH_DEVICE PackedBlocks(const Args& args, const RowInfo& row, int kv_head, PageRange pages, int page_step,
                             int first_value_block)
      : args_(args),
        row_(row),
        kv_head_(kv_head),
        last_page_(pages.last),
        page_step_(page_step),
        first_value_block_(first_value_block) {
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

  // For a block of the prompt kernel's grid.
  HEARTH_DEVICE PackedBlocks(const Args& args, const RowInfo& row, PageRange pages)
      : PackedBlocks(args, row, block_y(), pages, 1, block_z() * ValueBlocks) {}

  // While this block is multiplied, the next one is decoded and three more are on their way.
  HEARTH_DEVICE const uint8_t* next(int page, int block) {
    wait_for_copies<kPackedStages - 2>();
    sync_block();
    feed(page, block + kPackedStages, count_);
    decode(page, block + 1, count_ + 1);
    return shared_memory() + count_++ % 2 * kPackedBlockBytes;
  }

  // The `b` of two mma(): eight keys by 32 dimensions, or 32 keys by eight dimensions.
  static HEARTH_DEVICE Words<4> keys(const uint8_t* block, int eight, int half) {
    return *reinterpret_cast<const Words<4>*>(block + swizzled(8 * eight + quad_index(), 4 * half + index_in_quad()));
  }
  static HEARTH_DEVICE Words<4> values(const uint8_t* block, int eight, int half) {
    return load_transposed_matrices(block + swizzled(32 * half + lane_index(), eight));
  }

 private:
  static constexpr int kBlocks = KeyBlocks + ValueBlocks;

  struct Place {
    int page, part, column;
  };

  // What follows from this is computed anew for each block, which leaves the registers to the sums.
  static HEARTH_DEVICE int fresh_thread_index() {
    int thread = thread_index();
    compute_now(thread);
    return thread;
  }

  // A decoded block has a row of 128 bytes for each interleaved key. Neither way of reading it meets a bank twice.
  static HEARTH_DEVICE int swizzled(int row, int eight) {
    return 128 * row + 16 * (eight ^ ((row & 1) << 2 | (row >> 1 & 3)));
  }

  // `block` counts from the start of `page`.
  HEARTH_DEVICE Place place_of(int page, int block) const {
    page += block / kBlocks * page_step_;
    block %= kBlocks;
    const bool of_keys = block < KeyBlocks;
    const int column = 64 * (of_keys ? block : block - KeyBlocks + first_value_block_);
    const CacheLayout& layout = args_.layout;
    const int shared = layout.parts[kSharedPart].width;
    if (!of_keys) return column < shared ? Place{page, kSharedPart, column} : Place{page, kValuePart, column - shared};
    if (shared == 0 || column < layout.first_value()) return {page, kKeyPart, column};
    return {page, kSharedPart, column - layout.first_value()};
  }

  HEARTH_DEVICE uint8_t* stage(unsigned count) const {
    return shared_memory() + kStagesOffset + count % kPackedStages * args_.stage_bytes;
  }

  // A stage is the scales, the centre and the codes.
  HEARTH_DEVICE void feed(int page, int block, unsigned count) const {
    const Place place = place_of(page, block);
    if (place.page <= last_page_) {
      const CachePart& part = args_.layout.parts[place.part];
      const uint8_t* from = packed_page(args_, row_, place.page, kv_head_);
      const int bits = part.code.bits, at = 16 * fresh_thread_index();
      uint8_t* to = stage(count) + at;
      const uint8_t* codes = from + part.codes_at + eight_offset(bits, 0, place.column) + at;
      if (at < 512 * bits) copy_async(to + kPackedHeaderBytes, codes);
      if (bits == 16) {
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
  HEARTH_DEVICE void decode(int page, int block, unsigned count) const {
    const Place place = place_of(page, block);
    if (place.page > last_page_) return;
    const CachePart& part = args_.layout.parts[place.part];
    const int bits = part.code.bits, thread = fresh_thread_index(), row = thread >> 2, slot = interleave(row);
    const uint8_t* header = stage(count);
    const uint8_t* codes = header + kPackedHeaderBytes;
#pragma unroll 1
    for (int eight = thread & 3; eight < 8; eight += 4) {
      const int offset = (8 * slot + eight) * bits;
      Words<4> numbers;
      if (bits == 16) {
        numbers = *reinterpret_cast<const Words<4>*>(codes + offset);
      } else {
        const Halves scale =
            0x10001U * reinterpret_cast<const uint16_t*>(header)[part.code.group == 32 ? eight / 4 * 64 + slot : slot];
        Words<4> centre = reinterpret_cast<const Words<4>*>(header + 256)[eight];
        if (place.page == 0 && slot == 0 && part.centred() && place.column + 8 * eight < part.width) {
          const float* first = args_.first_centres + kv_head_ * args_.head_size + part.first + place.column + 8 * eight;
#pragma unroll
          for (int i = 0; i < 4; ++i) centre[i] = pack_halves(first[2 * i], first[2 * i + 1]);
        }
        const Words<4> levels = levels_of(codes, offset, bits, place.part);
#pragma unroll
        for (int i = 0; i < 4; ++i) numbers[i] = halves_fma(levels[i], scale, centre[i]);
      }
      *shared_at<Words<4>>(static_cast<int>(count % 2) * kPackedBlockBytes + swizzled(row, eight)) = numbers;
    }
  }

  const Args& args_;
  const RowInfo& row_;
  int kv_head_, last_page_, page_step_, first_value_block_;
  unsigned count_ = 0;
};

}  // namespace hearth::cuda
