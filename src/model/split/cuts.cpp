#include "model/split/cuts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace hearth {
namespace {

using ByRank = Cuts::ByRank;

constexpr int kLeastColumns = 32;  // of a matrix, on any device

int column_block(const Affine& affine) {
  return std::max(kLeastColumns, weight_info(affine.weight.type).block_weights);
}

// The fewest things of `width` columns that fill whole blocks.
int granule(int width, int block) { return block / std::gcd(width, block); }

ByRank scaled(ByRank parts, int factor) {
  for (Ranges& ranges : parts) ranges = hearth::scaled(std::move(ranges), factor);
  return parts;
}

// The same ranges again, every `period`.
ByRank repeated(const ByRank& parts, int times, int period) {
  ByRank all(parts.size());
  for (size_t rank = 0; rank < parts.size(); ++rank) {
    for (int i = 0; i < times; ++i) {
      for (const Range& range : parts[rank]) all[rank].push_back({range.first + i * period, range.count});
    }
  }
  return all;
}

class Cutter {
 public:
  Cutter(const Program& program, std::span<const double> shares) : program_(program), shares_(shares) {
    for (const Stage& stage : program.stages) {
      for (const Op& op : stage.ops) note_uses(op);
    }
    for (const Stage& stage : program.stages) {
      for (const auto* ids : {&stage.imports, &stage.exports}) {
        for (const int id : *ids) uses_[id].crosses = true;
      }
    }
  }

  Cuts run() {
    for (const Stage& stage : program_.stages) {
      for (const Op& op : stage.ops) std::visit([this](const auto& each) { this->cut(each); }, op);
    }
    return std::move(cuts_);
  }

 private:
  struct Uses {
    const Product* writer = nullptr;
    std::set<const Op*> readers;
    bool crosses = false;  // or only some of its columns are read
  };

  void note_uses(const Op& op) {
    for (const Value value : inputs_of(op)) {
      uses_[value.id].readers.insert(&op);
      uses_[value.id].crosses |= value.width != program_.values[value.id].width;
    }
    if (const auto* attention = std::get_if<Attention>(&op)) attentions_[attention->cache].push_back(attention);
    if (const auto* linear = std::get_if<Linear>(&op)) {
      for (const Product& product : linear->products) uses_[product.out.id].writer = &product;
    }
  }

  const Op* sole_reader(Value value) {
    const Uses& uses = uses_[value.id];
    return uses.crosses || uses.readers.size() != 1 ? nullptr : *uses.readers.begin();
  }

  // Whether rows of a matrix make it, for one operation alone.
  bool is_own_product(Value value) {
    return !value ||
           (uses_[value.id].writer != nullptr && !uses_[value.id].writer->partner && sole_reader(value) != nullptr);
  }

  // The block size of the plain product that ends a block, or 0 if the value does not lead to one.
  int closing_block(Value value) {
    const Op* reader = sole_reader(value);
    if (const auto* keep = std::get_if<KeepOutputs>(reader)) return closing_block(keep->out);
    const auto* linear = std::get_if<Linear>(reader);
    const bool is_plain = linear != nullptr && !linear->norm && linear->products.size() == 1 &&
                          linear->products[0].activation == Activation::none;
    return is_plain ? column_block(linear->products[0].main) : 0;
  }

  // Where the granules do not go evenly, the odd one moves from rank to rank as the layers go by.
  ByRank share_out(int count, int step, std::span<const double> shares) {
    const double total = std::reduce(shares.begin(), shares.end());
    const int granules = (count + step - 1) / step;
    phase_ = std::fmod(phase_ + 0.618, 1);
    ByRank parts;
    double before = 0;
    int first = 0;
    for (const double share : shares) {
      before += share;
      const int end = std::min(count, step * static_cast<int>(before / total * granules + 0.001 + 0.998 * phase_));
      parts.push_back(end > first ? Ranges{{first, end - first}} : Ranges{});
      first = end;
    }
    return parts;
  }

  void set(Value value, const ByRank& parts) {
    if (!value) return;
    cuts_.columns[value.id] = parts;
    if (const auto* keep = std::get_if<KeepOutputs>(sole_reader(value))) set(keep->out, parts);
  }

  void cut(const auto& /*op*/) {}

  void cut(const Linear& op) {
    for (const Product& product : op.products) {
      if (cuts_.columns.contains(op.in.id) || !is_own_product(product.out)) continue;
      if (std::holds_alternative<Logits>(*sole_reader(product.out))) {
        phase_ = 0;  // so that a drafter's copy of the head is the same tensor
        cuts_.logits.insert(product.out.id);
        set(product.out, share_out(product.out.width, kLeastColumns, shares_));
      } else if (const int block = closing_block(product.out); block != 0 && product.up.weight) {
        set(product.out, share_out(product.out.width, block, shares_));
      }
    }
  }

  // Every rank has a part of every expert, so that each token's work divides, whichever experts it chooses.
  void cut(const Experts& op) {
    cuts_.expert_units[op.out.id] = share_out(static_cast<int>(op.gate.weight.rows), column_block(op.down), shares_);
  }

  void cut(const ShortConvolution& op) {
    const int block = closing_block(op.out);
    if (block == 0 || !is_own_product(op.in)) return;
    const ByRank channels = share_out(op.out.width, block, shares_);
    set(op.in, repeated(channels, 3, op.out.width));
    set(op.out, channels);
  }

  void cut(const DeltaRule& op) {
    const int block = closing_block(op.out);
    const auto is_own = [this](Value value) { return is_own_product(value); };
    if (block == 0 || !std::ranges::all_of(std::array{op.qkv, op.z, op.alpha, op.beta}, is_own)) return;
    const int step = granule(op.head_size, block);
    if (op.key_heads % step != 0) return;
    const ByRank keys = share_out(op.key_heads, step, shares_);
    const int group = op.value_heads / op.key_heads;
    const ByRank values = repeated(keys, group, op.key_heads);
    set(op.qkv, scaled(repeated(keys, 2 + group, op.key_heads), op.head_size));
    for (const Value value : {op.alpha, op.beta}) set(value, values);
    for (const Value value : {op.z, op.out}) set(value, scaled(values, op.head_size));
  }

  // All operations on one cache are cut alike, when the first comes by.
  void cut(const Attention& first) {
    const std::vector<const Attention*>& ops = attentions_[first.cache];
    if (&first != ops[0]) return;
    const KvCache& cache = program_.caches[first.cache];
    int kv_step = 1;
    bool groups_divide = true;
    for (const Attention* op : ops) {
      const int block = op->out ? closing_block(op->out) : kLeastColumns;
      if (block == 0 || !is_own_product(op->q) || !is_own_product(op->k) || !is_own_product(op->v)) return;
      const int group = op->heads / cache.heads;
      kv_step = std::lcm(kv_step, granule(group * cache.head_size, block));
      groups_divide &= group % granule(cache.head_size, block) == 0;
    }
    const bool shares_heads = cache.heads < std::ssize(shares_) && groups_divide;
    const ByRank kv = cuts_.cache_heads[first.cache] =
        shares_heads ? one_head_each(cache.heads) : share_out(cache.heads, kv_step, shares_);
    for (const Attention* op : ops) {
      for (const Value value : {op->k, op->v}) set(value, scaled(kv, cache.head_size));
      if (!op->q) continue;
      const int group = op->heads / cache.heads;
      const ByRank heads =
          shares_heads ? share_groups(kv, group, granule(cache.head_size, closing_block(op->out))) : scaled(kv, group);
      set(op->q, scaled(heads, cache.head_size * (op->gated ? 2 : 1)));
      set(op->out, scaled(heads, cache.head_size));
    }
  }

  // With fewer heads than ranks, neighbours each keep a copy of one and divide its queries.
  ByRank one_head_each(int heads) const {
    ByRank parts;
    for (int rank = 0; rank < std::ssize(shares_); ++rank)
      parts.push_back({{static_cast<int>(rank * heads / shares_.size()), 1}});
    return parts;
  }

  ByRank share_groups(const ByRank& kv, int group, int step) {
    ByRank heads;
    while (heads.size() < kv.size()) {
      const int head = kv[heads.size()][0].first;
      const auto holders = std::ranges::count_if(kv, [&](const Ranges& own) { return own[0].first == head; });
      for (Ranges own : share_out(group, step, shares_.subspan(heads.size(), holders))) {
        for (Range& range : own) range.first += head * group;
        heads.push_back(std::move(own));
      }
    }
    return heads;
  }

  const Program& program_;
  std::span<const double> shares_;
  std::map<int, Uses> uses_;                                 // by value id
  std::map<int, std::vector<const Attention*>> attentions_;  // by cache id
  double phase_ = 0;
  Cuts cuts_;
};

}  // namespace

Cuts choose_cuts(const Program& program, std::span<const double> shares) { return Cutter(program, shares).run(); }

}  // namespace hearth
