// Logits, and the whole sampler chain, so that the next step can start without the host.
//
// A token's key is its logit over the complement of its id: larger is better, and no two are equal. Probabilities are
// summed as integers, so the order in which candidates are found does not matter.
#include <type_traits>

#include "device/cuda/kernels/common.cuh"
#include "device/noise.h"

namespace hearth::cuda {
namespace {

HEARTH_DEVICE uint64_t key_of(float logit, Token token) {
  return uint64_t{ordered_bits(logit)} << 32 | ~static_cast<uint32_t>(token);
}
HEARTH_DEVICE Token token_of(uint64_t key) { return static_cast<Token>(~key); }
HEARTH_DEVICE float logit_of(uint64_t key) {
  const auto bits = static_cast<uint32_t>(key >> 32);
  return float_from_bits(bits >> 31 != 0 ? bits & 0x7FFFFFFF : ~bits);
}

HEARTH_DEVICE SamplingInfo sampling_of(const PickArgs& args, const RowInfo& row) {
  return *reinterpret_cast<const SamplingInfo*>(args.table + row.sampling);
}

// Grid: (blocks of logits, rows); a warp for each run.
template <bool Trimmed>
struct FinishLogits {
  static HEARTH_DEVICE void run(const PickArgs& args) {
    const RowInfo row = row_info(args.table, block_y());
    const SamplingInfo sampling = row.sampling != 0 ? sampling_of(args, row) : SamplingInfo{};
    const int first = block_x() * kLogitBlock;
    auto* counts = shared_at<int>(0);
    auto* biases = shared_at<float>(4 * kLogitBlock);
    for (int i = thread_index(); i < 2 * kLogitBlock; i += 256) counts[i] = 0;
    sync_block();
    for (int i = thread_index(); i < sampling.recent_count; i += 256) {
      const Token token = args.table[sampling.recent + i];
      const unsigned index = (token == kLastPick ? args.last_picks[row.sequence] : token) - first;
      if (index < kLogitBlock) atomic_add(&counts[index], 1);
    }
    for (int i = thread_index(); i < sampling.bias_count; i += 256) {
      const LogitBias bias = reinterpret_cast<const LogitBias*>(args.table + sampling.biases)[i];
      if (static_cast<unsigned>(bias.token - first) < kLogitBlock) biases[bias.token - first] = bias.bias;
    }
    sync_block();
    await_inputs_and_release(args.trace);

    float logits[kLogitRun / 32];
    const int own = kLogitRun * warp_index() + lane_index();
#pragma unroll
    for (int i = 0; i < kLogitRun / 32; ++i) {
      const int token = lesser(first + own + 32 * i, args.vocabulary - 1);
      logits[i] = row_of<float>(args.in, block_y())[Trimmed ? greater(args.columns[token], 0) : token] * args.scale;
    }
    uint64_t best = 0;
#pragma unroll
    for (int i = 0; i < kLogitRun / 32; ++i) {
      const int index = own + 32 * i;
      if (first + index >= args.vocabulary) break;
      float logit = args.cap != 0 ? args.cap * tanhf(fast_divide(logits[i], args.cap)) : logits[i];
      if (Trimmed && args.columns[first + index] < 0) logit = kMinusInfinity;
      args.logits[block_y() * args.vocabulary + first + index] = logit;
      logit += biases[index];
      if (counts[index] > 0) {
        logit = logit > 0 ? logit / sampling.repeat_penalty : logit * sampling.repeat_penalty;
        logit -= static_cast<float>(counts[index]) * sampling.frequency_penalty + sampling.presence_penalty;
      }
      args.adjusted[block_y() * args.vocabulary + first + index] = logit;
      best = greater(best, key_of(logit, first + index));
    }
    best = warp_max(best);
    if (lane_index() == 0) args.bests[(block_y() * blocks_x() + block_x()) * 8 + warp_index()] = best;
  }
};

// A block for each row.
struct Pick {
  static constexpr int kThreads = 512;
  static constexpr int kFew = kThreads / 4;

  struct Shared {
    uint64_t masses[256];
    uint64_t few[kFew];
    int counts[256];
    uint64_t best, total, winner;
    uint64_t cutoff, missing;
    int in_bucket, candidates;
  };
  static_assert(sizeof(Shared) <= kPickSharedBytes);

  // Four threads for each key add up the masses of the better ones. `keys` may be shared.few.
  template <class Mass>
  static HEARTH_DEVICE uint64_t cut_few(const uint64_t* keys, int count, uint64_t target, Mass mass) {
    Shared& shared = *shared_at<Shared>(0);
    sync_block();
    if (thread_index() == 0) shared.cutoff = 0;
    if (thread_index() < count) shared.masses[thread_index()] = mass(shared.few[thread_index()] = keys[thread_index()]);
    sync_block();
    const int own = thread_index() / 4;
    const uint64_t key = shared.few[own];
    uint64_t above = 0;
#pragma unroll 4
    for (int i = index_in_quad(); own < count && i < count; i += 4) above += shared.few[i] > key ? shared.masses[i] : 0;
    above += shuffle_xor(above, 1);
    above += shuffle_xor(above, 2);
    if (index_in_quad() == 0 && own < count && above < target && above + shared.masses[own] >= target)
      shared.cutoff = key;
    sync_block();
    return shared.cutoff;
  }

  // A bound that keeps the fewest best keys whose masses add up to `target`; of many keys, found a byte at a time.
  // A `target` of more than there is keeps all.
  template <class Mass>
  static HEARTH_DEVICE uint64_t cut(const uint64_t* keys, int count, uint64_t target, Mass mass) {
    if (count <= kFew) return cut_few(keys, count, target, mass);
    Shared& shared = *shared_at<Shared>(0);
    uint64_t cutoff = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
      if (thread_index() < 256) {
        shared.masses[thread_index()] = 0;
        shared.counts[thread_index()] = 0;
      }
      sync_block();
      for (int i = thread_index(); i < count; i += kThreads) {
        const uint64_t key = keys[i];
        const uint64_t weight = (key ^ cutoff) >> shift >> 8 == 0 ? mass(key) : 0;
        if (weight == 0) continue;
        atomic_add(&shared.counts[key >> shift & 255], 1);
        if constexpr (!std::is_same_v<decltype(mass(key)), int>) atomic_add(&shared.masses[key >> shift & 255], weight);
      }
      sync_block();
      if (warp_index() == 0) {
        const auto mass_of = [&](int digit) -> uint64_t {
          return std::is_same_v<decltype(mass(0)), int> ? shared.counts[digit] : shared.masses[digit];
        };
        const int top = 255 - 8 * lane_index();
        uint64_t own = 0;
        for (int i = 0; i < 8; ++i) own += mass_of(top - i);
        uint64_t above = own;
        for (int reach = 1; reach < 32; reach *= 2) {
          const uint64_t before = shuffle(above, greater(0, lane_index() - reach));
          if (lane_index() >= reach) above += before;
        }
        if (lane_index() == 31 && above < target) {
          shared.cutoff = cutoff;
          shared.in_bucket = 0;
        }
        above -= own;
        for (int i = 0; i < 8; ++i) {
          const uint64_t through = above + mass_of(top - i);
          if (above < target && through >= target) {
            shared.cutoff = cutoff | static_cast<uint64_t>(top - i) << shift;
            shared.missing = target - above;
            shared.in_bucket = through == target ? 1 : shared.counts[top - i];
          }
          above = through;
        }
      }
      sync_block();
      cutoff = shared.cutoff;
      target = shared.missing;
      if (shared.in_bucket <= 1) break;
    }
    return cutoff;
  }

  // Lists the keys from `floor` up. Only runs whose best reaches it are read.
  static HEARTH_DEVICE int list_candidates(const PickArgs& args, const uint64_t* bests, uint64_t floor, uint64_t* out) {
    Shared& shared = *shared_at<Shared>(0);
    const float* adjusted = args.adjusted + block_x() * args.vocabulary;
    const int runs = ceil_div(args.vocabulary, kLogitRun);
    for (int first = 0; first < runs; first += kThreads) {
      const int own = first + lane_index() * (kThreads / 32) + warp_index();
      uint32_t pending = own < runs && bests[own] >= floor ? own : ~0U;
      for (uint32_t run = warp_min(pending); run != ~0U; run = warp_min(pending)) {
        if (pending == run) pending = ~0U;
        const Token start = static_cast<Token>(run) * kLogitRun + lane_index();
        float logits[kLogitRun / 32];
#pragma unroll
        for (int i = 0; i < kLogitRun / 32; ++i) logits[i] = adjusted[lesser(start + 32 * i, args.vocabulary - 1)];
#pragma unroll
        for (int i = 0; i < kLogitRun / 32; ++i) {
          const uint64_t key = key_of(logits[i], start + 32 * i);
          if (start + 32 * i < args.vocabulary && key >= floor) out[atomic_add(&shared.candidates, 1)] = key;
        }
      }
    }
    sync_block();
    return shared.candidates;
  }

  static HEARTH_DEVICE Token draw(const PickArgs& args, const SamplingInfo& sampling, int position,
                                  const uint64_t* bests) {
    Shared& shared = *shared_at<Shared>(0);
    const float best = logit_of(shared.best);
    const auto one = [](uint64_t) { return 1; };
    const int runs = ceil_div(args.vocabulary, kLogitRun);
    const bool has_top_p = sampling.top_p < 1;
    const uint64_t min_p_floor = sampling.min_p > 0 ? lesser(key_of(best + logf(sampling.min_p), -1), shared.best) : 0;
    // Top-p counts the mass of what min-p would drop, down to where it rounds to nothing.
    uint64_t floor = has_top_p ? key_of(best - 28.0F, -1) : min_p_floor;
    // The k-th best of the bests of some sets of tokens is no better than the k-th best token.
    const bool few = sampling.top_k <= kFew * 5 / 8;
    if (sampling.top_k > 0)
      floor = greater(floor, cut(few ? shared.few : bests, few ? kFew : runs, sampling.top_k, one));
    uint64_t* keys = args.candidates + block_x() * args.vocabulary;
    const int count = list_candidates(args, bests, floor, keys);
    if (sampling.top_k > 0 && sampling.top_k < count) floor = greater(floor, cut(keys, count, sampling.top_k, one));

    if (has_top_p) {
      const auto mass = [&](uint64_t key) {
        return key >= floor ? static_cast<uint64_t>(fast_exp(logit_of(key) - best) * 0x1p40F) : 0;
      };
      uint64_t total = 0;
      for (int i = thread_index(); i < count; i += kThreads) total += mass(keys[i]);
      for (int mask = 16; mask > 0; mask /= 2) total += shuffle_xor(total, mask);
      if (lane_index() == 0 && total > 0) atomic_add(&shared.total, total);
      sync_block();
      const auto target = static_cast<uint64_t>(static_cast<float>(shared.total) * fmaxf(sampling.top_p, 0.0F));
      floor = greater(floor, cut(keys, count, greater<uint64_t>(target, 1), mass));
    }
    floor = greater(floor, min_p_floor);

    const uint64_t seed = uint64_t{sampling.seed_high} << 32 | sampling.seed_low;
    uint64_t winner = 0;
    for (int i = thread_index(); i < count; i += kThreads) {
      if (keys[i] < floor) continue;
      const Token token = token_of(keys[i]);
      const float score = (logit_of(keys[i]) - best) / sampling.temperature + gumbel_noise(seed, position, token);
      winner = greater(winner, key_of(score, token));
    }
    winner = warp_max(winner);
    if (lane_index() == 0 && winner != 0) atomic_max(&shared.winner, winner);
    sync_block();
    return token_of(shared.winner != 0 ? shared.winner : shared.best);
  }

  static HEARTH_DEVICE void run(const PickArgs& args) {
    const RowInfo row = row_info(args.table, block_x());
    const SamplingInfo sampling = sampling_of(args, row);
    Shared& shared = *shared_at<Shared>(0);
    if (thread_index() == 0) {
      shared.best = shared.total = shared.winner = 0;
      shared.candidates = 0;
    }
    sync_block();
    await_inputs(args.trace);
    if (row.sampling == 0) return;

    const int runs = ceil_div(args.vocabulary, kLogitBlock) * 8;
    const uint64_t* bests = args.bests + block_x() * runs;
    uint64_t best = 0;
    for (int i = thread_index(); i < runs; i += kThreads) best = greater(best, bests[i]);
    best = warp_max<4>(best);
    if (index_in_quad() == 0) shared.few[thread_index() / 4] = best;
    best = warp_max(best);
    if (lane_index() == 0) atomic_max(&shared.best, best);
    sync_block();
    const Token token =
        sampling.temperature > 0 ? draw(args, sampling, sampling.position, bests) : token_of(shared.best);
    if (thread_index() != 0) return;
    args.picks[sampling.pick] = token;
    if (row.guesses == 0) args.last_picks[row.sequence] = token;
  }
};

}  // namespace

void add_pick_kernels(KernelTable& table) {
  table[{"logits", 0}] = kernel_of<FinishLogits<false>, PickArgs, 256>();
  table[{"logits", 1}] = kernel_of<FinishLogits<true>, PickArgs, 256>();
  table[{"pick", 0}] = kernel_of<Pick, PickArgs, Pick::kThreads>();
}

}  // namespace hearth::cuda
