// Into and out of the mixed form of device/cache_layout.h.
#include "device/cuda/kernels/packed_blocks.cuh"

namespace hearth::cuda {
namespace {

static_assert(sizeof(CacheLayout) <= kPackLayoutBytes);

// By a warp, on numbers in shared memory that its lanes have just written.
HEARTH_DEVICE void transform(const CachePart& part, float* x) {
  sync_warp();
#pragma unroll 1
  for (int stride = 1; stride < part.span && part.code.quantised(); stride *= 2) {
    for (int pair = lane_index(); pair < part.width / 2; pair += 32) {
      const int i = 2 * pair - (pair & (stride - 1));
      const float first = x[i], second = x[i + stride];
      x[i] = first + second;
      x[i + stride] = first - second;
    }
    sync_warp();
  }
}

HEARTH_DEVICE void write_floats(CacheType type, const float* eight, uint8_t* to) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (type == CacheType::f32) {
      reinterpret_cast<float*>(to)[i] = eight[i];
    } else {
      reinterpret_cast<uint16_t*>(to)[i] = type == CacheType::bf16 ? float_to_bf16(eight[i]) : to_half(eight[i]);
    }
  }
}

// One token's work for a block, once its heads are normalised and rotated.
class Packer {
 public:
  HEARTH_DEVICE Packer(const PackedArgs& args, const RowInfo& row)
      : args_(args),
        row_(row),
        size_(args.padded_size),
        given_(shared_at<float>(append_shared_bytes(size_))),
        mixed_(given_ + kAttentionWarps * size_),
        layout_(*reinterpret_cast<CacheLayout*>(mixed_ + kAttentionWarps * size_)),
        fits_(reinterpret_cast<GroupFit*>(reinterpret_cast<uint8_t*>(&layout_) + kPackLayoutBytes)) {
    // Lanes look up different levels, which the constant bank would serve one by one.
    if (thread_index() < static_cast<int>(sizeof(CacheLayout) / 4)) {
      reinterpret_cast<uint32_t*>(&layout_)[thread_index()] =
          reinterpret_cast<const uint32_t*>(&args.layout)[thread_index()];
    }
  }

  // Where a warp leaves its head: a query, or in warps 0 and 1 the key and the value.
  HEARTH_DEVICE float* given(int warp) const { return given_ + warp * size_; }

  HEARTH_DEVICE void write_query(int head) const {
    const float* gain = gain_of(head / (args_.heads / args_.kv_heads));
    float* x = mixed_ + warp_index() * size_;
    sync_warp();
    for (int i = lane_index(); i < args_.head_size; i += 32) {
      x[i] = given(warp_index())[layout_.channel_at(i)] * layout_.query_factor(i, gain, args_.key_weight);
    }
#pragma unroll 1
    for (int part = kKeyPart; part <= kSharedPart; ++part)
      transform(layout_.parts[part], x + layout_.parts[part].first);
    const QueryWriter query(args_, size_, block_x(), head);
    for (int i = lane_index(); i < size_; i += 32) query.put(i, i < args_.head_size ? to_half(x[i]) : 0);
  }

  HEARTH_DEVICE void write_row(int kv_head) const {
    uint8_t* page = packed_page(args_, row_, row_.position / kPageTokens, kv_head);
    if (args_.centre != nullptr) give_centre(kv_head);
    sync_block();
    mix(kv_head);
    sync_block();
    if (args_.centre != nullptr) subtract_centre(kv_head, page);
    sync_block();
    fit_groups();
    sync_block();
    if (8 * thread_index() < layout_.width()) write_eight(8 * thread_index(), page);
  }

 private:
  HEARTH_DEVICE const float* gain_of(int kv_head) const {
    return args_.gain != nullptr ? args_.gain + kv_head * args_.head_size : nullptr;
  }

  // As a key and a value, in the places of warps 2 and 3.
  HEARTH_DEVICE void give_centre(int kv_head) const {
    const float* centre = args_.centre + kv_head * args_.head_size;
    for (int i = thread_index(); i < args_.head_size; i += kAttentionThreads) {
      const int partner = rope_partner(args_, i);
      float sine = 0, cosine = 1;
      if (partner != i) turn_to(args_, centre_position(row_.position), i, partner, sine, cosine);
      given(2)[i] = fmaf(centre[partner], sine, centre[i] * cosine);
      given(3)[i] = centre[i];
    }
  }

  // Three warps take the row's parts, and three the centre's.
  HEARTH_DEVICE void mix(int kv_head) const {
    if (warp_index() >= 6) return;
    const int source = warp_index() / 3 * 2;
    const CachePart& part = layout_.parts[warp_index() % 3];
    if (source != 0 && !part.centred()) return;
    const float* from = given(source + (part.first == 0 ? 0 : 1));
    float* x = mixed_ + source * size_;
    for (int i = part.first + lane_index(); i < part.first + part.width; i += 32) {
      x[i] = from[layout_.channel_at(i)] * layout_.row_factor(i, gain_of(kv_head));
    }
    transform(part, x + part.first);
  }

  HEARTH_DEVICE void subtract_centre(int kv_head, uint8_t* page) const {
    for (int i = thread_index(); i < args_.head_size; i += kAttentionThreads) {
      const CachePart& part = layout_.part_at(i);
      if (!part.centred()) continue;
      const uint16_t centre = finite_f16(mixed_[2 * size_ + i]);
      if (row_.position % kPageTokens == 0) reinterpret_cast<uint16_t*>(page + part.centre_at)[i - part.first] = centre;
      mixed_[i] -= row_.position == 0 ? args_.first_centres[kv_head * args_.head_size + i] : f16_to_float(centre);
    }
  }

  // A warp for each trial. Fits are [32 numbers of the row][trial].
  HEARTH_DEVICE void fit_groups() const {
#pragma unroll 1
    for (int first = 0; first < layout_.width(); first += greater(layout_.part_at(first).code.group, 32)) {
      const CacheCode& code = layout_.part_at(first).code;
      if (!code.quantised() || warp_index() >= code.trials) continue;
      const float* x = mixed_ + first;
      float least = 0, most = 0;
      for (int i = lane_index(); i < code.group; i += 32) {
        least = fminf(least, x[i]);
        most = fmaxf(most, x[i]);
      }
      GroupFit fit{trial_factor(code, -warp_max(-least), warp_max(most), warp_index())};
      if (code.trials > 1) {
        for (int i = lane_index(); i < code.group; i += 32) fit.add(code, x[i]);
        fit = {fit.factor, warp_sum(fit.squares), warp_sum(fit.products), warp_sum(fit.level_squares)};
      }
      if (lane_index() == 0) fits_[first / 32 * kAttentionWarps + warp_index()] = fit;
    }
  }

  HEARTH_DEVICE void write_eight(int first, uint8_t* page) const {
    const CachePart& part = layout_.part_at(first);
    const CacheCode& code = part.code;
    const int slot = row_.position % kPageTokens, column = first - part.first;
    const float* x = mixed_ + first;
    uint8_t* to = page + part.codes_at + eight_offset(code.bits, slot, column);
    if (!code.quantised()) return write_floats(part.type, x, to);
    const int inside = column & (code.group - 1);
    const GroupFit* fits = fits_ + (first - inside) / 32 * kAttentionWarps;
    GroupFit best = fits[0];
#pragma unroll 1
    for (int trial = 1; trial < code.trials; ++trial) {
      if (fits[trial].merit() > best.merit()) best = fits[trial];
    }
    if (inside == 0)
      reinterpret_cast<uint16_t*>(page + part.scales_at)[column / code.group * kPageTokens + slot] = best.scale(code);
    uint64_t string = 0;
#pragma unroll 1
    for (int i = 0; i < 8; ++i)
      string |= static_cast<uint64_t>(code_of(code, cell_of(x[i], best.factor))) << i * code.bits;
#pragma unroll 1
    for (int i = 0; i < code.bits; ++i) to[i] = static_cast<uint8_t>(string >> 8 * i);
  }

  const PackedArgs& args_;
  const RowInfo& row_;
  int size_;
  float* given_;  // [warp][size]
  float* mixed_;  // the same, or the row and then the centre
  CacheLayout& layout_;
  GroupFit* fits_;
};

// Grid: (rows, the KV heads if there are keys and then runs of a query head for each warp).
template <int Size>
struct PackHeads {
  static HEARTH_DEVICE void run(const PackedArgs& args) {
    await_inputs_and_release(args.trace);
    const RowInfo row = row_info(args.table, block_x());
    const Packer packer(args, row);
    tabulate_rotation<Size>(args, row.position + args.ahead);
    sync_block();
    const int cached = args.k.data != nullptr ? args.kv_heads : 0;
    const bool caches = block_y() < cached;
    const int head = caches ? block_y() : (block_y() - cached) * kAttentionWarps + warp_index();
    const bool has_head = caches ? warp_index() < 2 : head < args.heads;
    if (has_head) {
      prepare_head<Size>(args, caches ? static_cast<HeadKind>(kKey + warp_index()) : kQuery, block_x(), head,
                         [&](int at, float number) { packer.given(warp_index())[at] = number; });
    }
    if (caches) {
      packer.write_row(head);
    } else if (has_head) {
      packer.write_query(head);
    }
  }
};

// Grid: (rows, runs of a head for each warp).
struct Unmix {
  static HEARTH_DEVICE void run(const PackedArgs& args) {
    await_inputs_and_release(args.trace);
    const int row = block_x(), head = block_y() * kAttentionWarps + warp_index(), size = args.head_size;
    if (head >= args.heads) return;
    const CacheLayout& layout = args.layout;
    float* x = shared_at<float>(0) + warp_index() * size;
    for (int i = lane_index(); i < size; i += 32) x[i] = row_of<float>(args.mixed, row)[head * size + i];
#pragma unroll 1
    for (int part = kSharedPart; part <= kValuePart; ++part)
      transform(layout.parts[part], x + layout.parts[part].first - layout.first_value());
    for (int i = lane_index(); i < size; i += 32) {
      const int index = layout.first_value() + i, channel = layout.channel_at(index);
      store(args.out, row, head * size + channel,
            x[i] * layout.mixing_factor(index) * output_gate(args, row, head, channel));
    }
  }
};

}  // namespace

void add_pack_kernels(KernelTable& table) {
  table[{"pack", 64}] = kernel_of<PackHeads<64>, PackedArgs, kAttentionThreads>();
  table[{"pack", 128}] = kernel_of<PackHeads<128>, PackedArgs, kAttentionThreads>();
  table[{"pack", 256}] = kernel_of<PackHeads<256>, PackedArgs, kAttentionThreads>();
  table[{"pack", 512}] = kernel_of<PackHeads<512>, PackedArgs, kAttentionThreads>();
  table[{"unmix", 0}] = kernel_of<Unmix, PackedArgs, kAttentionThreads>();
}

}  // namespace hearth::cuda
