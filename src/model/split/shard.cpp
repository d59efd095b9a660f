#include "model/split/shard.h"

#include <algorithm>
#include <utility>

#include "model/split/cuts.h"

namespace hearth {
namespace {

// Each narrow() makes an operation this rank's part of itself, and says whether anything is left of it.
class Sharder {
 public:
  // `whole` is the program without its stages.
  Sharder(const Program& whole, std::vector<Stage> stages, const Cuts& cuts, int rank)
      : whole_(whole), cuts_(cuts), rank_(rank), shard_(whole) {
    shard_.stages = std::move(stages);
    shard_.rank = rank;
    for (const auto& [id, parts] : cuts.columns) shard_.values[id].width = count_of(parts[rank]);
    for (const auto& [id, parts] : cuts.cache_heads) {
      KvCache& cache = shard_.caches[id];
      cache.heads = count_of(parts[rank]);
      for (auto* numbers : {&cache.centre, &cache.first_centre, &cache.gain}) {
        *numbers = part_of(*numbers, scaled(parts[rank], cache.head_size));
      }
    }
  }

  Program run() {
    for (Stage& stage : shard_.stages) {
      ops_.clear();
      for (Op& op : stage.ops) {
        const auto is_pending = [&](Value value) {
          return std::ranges::any_of(pending_.parts, [&](const Gather::Part& part) { return part.out.id == value.id; });
        };
        if (std::ranges::any_of(inputs_of(op), is_pending)) gather();
        if (std::visit([this](auto& each) { return this->narrow(each); }, op)) ops_.push_back(std::move(op));
      }
      gather();
      stage.ops = std::move(ops_);
      if (rank_ != 0) stage.exports.clear();
    }
    return std::move(shard_);
  }

 private:
  const Cuts::ByRank* parts_of(Value value) const {
    const auto found = cuts_.columns.find(value.id);
    return found == cuts_.columns.end() ? nullptr : &found->second;
  }

  const Ranges& own(Value value) const { return (*parts_of(value))[rank_]; }

  bool narrow(Value& value) const {
    if (parts_of(value) != nullptr) value = own(value).empty() ? Value{} : Value{value.id, 0, count_of(own(value))};
    return static_cast<bool>(value);
  }

  // As late as can be, so that the results of two blocks side by side share one exchange.
  void gather() {
    if (!pending_.parts.empty()) ops_.emplace_back(std::exchange(pending_, {}));
  }

  // Returns where this rank puts its part of `out`.
  Value contribute(Value out, const Cuts::ByRank& parts, bool sums) {
    ValueShape shape = shard_.values[out.id] = whole_.values[out.id];
    if (!pending_.parts.empty()) {
      const ValueShape& other = whole_.values[pending_.parts[0].out.id];
      if (other.rows != shape.rows || other.head != shape.head) gather();
    }
    Gather::Part& part = pending_.parts.emplace_back(Gather::Part{.out = out, .sums = sums});
    for (const Ranges& ranges : parts) part.widths.push_back(sums && !ranges.empty() ? out.width : count_of(ranges));
    shape.width = part.widths[rank_];
    if (shape.width == 0) return {};
    shard_.values.push_back(shape);
    return part.in = {static_cast<int>(shard_.values.size()) - 1, 0, shape.width};
  }

  static bool narrow(const auto& /*op*/) { return true; }

  bool narrow(KeepOutputs& op) const { return narrow(op.in) && narrow(op.out); }

  bool narrow(Linear& op) {
    if (const Cuts::ByRank* parts = parts_of(op.in)) {
      Product& product = op.products[0];
      product.out = contribute(product.out, *parts, true);
      if (product.out) product.main = columns_of(product.main, own(op.in));
      return narrow(op.in);
    }
    for (Product& product : op.products) {
      const Cuts::ByRank* parts = parts_of(product.out);
      if (parts == nullptr) continue;
      const Ranges& rows = own(product.out);
      if (!rows.empty()) {
        product.main = rows_of(product.main, rows);
        product.up = rows_of(product.up, rows);
      }
      if (cuts_.logits.contains(product.out.id)) {
        product.out = contribute(product.out, *parts, false);
      } else {
        narrow(product.out);
      }
    }
    std::erase_if(op.products, [](const Product& product) { return !product.out; });
    return !op.products.empty();
  }

  bool narrow(Experts& op) {
    const Cuts::ByRank& parts = cuts_.expert_units.at(op.out.id);
    op.out = contribute(op.out, parts, true);
    if (!op.out) return false;
    op.gate = rows_of(op.gate, parts[rank_]);
    op.up = rows_of(op.up, parts[rank_]);
    op.down = columns_of(op.down, parts[rank_]);
    return true;
  }

  bool narrow(Attention& op) const {
    if (!cuts_.cache_heads.contains(op.cache)) return true;
    if (op.out) {
      const int size = whole_.caches[op.cache].head_size;
      const Ranges heads =
          own(op.out).empty() ? Ranges{} : Ranges{{own(op.out)[0].first / size, own(op.out)[0].count / size}};
      op.heads = count_of(heads);
      op.sinks = part_of(op.sinks, heads);
    }
    for (Value* value : {&op.q, &op.k, &op.v, &op.out}) narrow(*value);
    return op.q || op.k;
  }

  static void narrow(Convolution& convolution, const Ranges& channels) {
    convolution.weight = part_of(convolution.weight, scaled(channels, convolution.taps));
  }

  bool narrow(ShortConvolution& op) const {
    if (parts_of(op.out) != nullptr) narrow(op.convolution, own(op.out));
    return narrow(op.in) && narrow(op.out);
  }

  bool narrow(DeltaRule& op) const {
    if (parts_of(op.out) == nullptr) return true;
    const Ranges& heads = own(op.alpha);
    op.key_heads = count_of(heads) / (op.value_heads / op.key_heads);
    op.value_heads = count_of(heads);
    op.decay = part_of(op.decay, heads);
    op.alpha_bias = part_of(op.alpha_bias, heads);
    narrow(op.convolution, own(op.qkv));
    for (Value* value : {&op.qkv, &op.z, &op.alpha, &op.beta}) narrow(*value);
    return narrow(op.out);
  }

  const Program& whole_;
  const Cuts& cuts_;
  const int rank_;
  Program shard_;
  std::vector<Op> ops_;  // of the stage in hand
  Gather pending_;
};

}  // namespace

std::vector<Program> shard_program(Program program, std::span<const double> shares) {
  const Cuts cuts = choose_cuts(program, shares);
  std::vector<Program> shards;
  shards.reserve(shares.size());
  std::vector<Stage> stages = std::exchange(program.stages, {});
  const int last = static_cast<int>(shares.size()) - 1;
  for (int rank = 0; rank < last; ++rank) shards.push_back(Sharder(program, stages, cuts, rank).run());
  shards.push_back(Sharder(program, std::move(stages), cuts, last).run());
  return shards;
}

}  // namespace hearth
