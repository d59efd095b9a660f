#include "model/placement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/cluster/wire.h"
#include "model/split/shard.h"
#include "model/streaming.h"

namespace hearth {
namespace {

Side first_gpu(const Placement& placement) {
  const std::vector<Side> gpus = gpus_of(placement);
  return gpus.empty() ? kGpu : gpus[0];
}

// The head comes last.
std::vector<Side> sides_of_layers(const ModelFacts& facts, const Placement& placement) {
  std::vector<Side> sides(facts.layers + 1 - placement.gpu_layers, kHost);
  const std::vector<int> counts = layer_counts(placement);
  for (int i = 0; i < std::ssize(counts); ++i) sides.insert(sides.end(), counts[i], kGpu + i);
  if (placement.by_tensor)
    std::ranges::replace_if(sides, [](Side side) { return side != kHost; }, first_gpu(placement));
  return sides;
}

Side side_by_layer(const Op& op, int layer, const std::vector<Side>& layers, const Placement& placement) {
  if (std::holds_alternative<Embed>(op)) return placement.gpu_embeddings ? layers[std::max(layer, 0)] : kHost;
  // A drafter's experts go with the last layer's.
  const int last = static_cast<int>(layers.size()) - 2;
  if (std::holds_alternative<Experts>(op) && std::min(layer, last) < placement.cpu_moe_layers) return kHost;
  return layers[std::max(layer, 0)];
}

void add_once(std::vector<int>& ids, int id) {
  if (std::ranges::count(ids, id) == 0) ids.push_back(id);
}

class Splitter {
 public:
  Splitter(const Program& whole, const Placement& placement)
      : whole_(whole),
        stream_bytes_(placement.streaming.buffer_bytes),
        split_{.first_gpu = first_gpu(placement)},
        writers_(whole.values.size()),
        exchanged_(whole.values.size()) {}

  // With `least_tokens`, the leg is on the host and gets a twin.
  void start_leg(Side side, int least_tokens) {
    if (least_tokens == 0) {
      split_.legs.push_back({side, add_stage(side)});
      return;
    }
    add_stage(kHost);
    split_.legs.push_back({kHost, add_stage(kHost), Leg::Twin{add_stage(split_.first_gpu), least_tokens}});
    add_stage(kHost);
    twin_of(split_.legs.back()).stream_bytes = stream_bytes_;
  }

  void mark_as_drafting() { stage_of(split_.legs.back()).drafts = split_.legs.back().drafts = true; }

  void add(const Op& op) {
    const Leg& leg = split_.legs.back();
    for (const Value input : inputs_of(op)) {
      if (writers_[input.id] != current()) connect(input.id, leg);
    }
    for (const Value output : outputs_of(op)) writers_[output.id] = current();
    stage_of(leg).ops.push_back(op);
    if (leg.twin) twin_of(leg).ops.push_back(op);
  }

  SplitProgram finish() {
    for (int id = 0; id < std::ssize(exchanged_); ++id) {
      if (!exchanged_[id]) continue;
      split_.legs[exchanged_[id]->first].first_exchanged.push_back(id);
      split_.legs[exchanged_[id]->second].last_exchanged.push_back(id);
    }
    return std::move(split_);
  }

 private:
  size_t current() const { return split_.legs.size() - 1; }
  Stage& stage_of(const Leg& leg, int offset = 0) { return split_.programs[leg.side].stages[leg.stage + offset]; }
  Stage& twin_of(const Leg& leg) { return split_.programs[split_.first_gpu].stages[leg.twin->stage]; }

  int add_stage(Side side) {
    std::vector<Stage>& stages = split_.programs[side].stages;
    if (stages.empty()) split_.programs[side] = {whole_.values, whole_.caches, {}, whole_.drafts_stand_still};
    stages.emplace_back();
    return static_cast<int>(stages.size()) - 1;
  }

  // Between two of the host's stages a value stays where it is, unless a twin runs in place of either.
  void connect(int id, const Leg& reader) {
    const Leg& writer = split_.legs[writers_[id]];
    const bool stays = writer.side == kHost && reader.side == kHost;
    if (stays && !writer.twin && !reader.twin) return;
    exchanged_[id] = {writers_[id], current()};
    if (writer.twin) add_once(twin_of(writer).exports, id);
    if (reader.twin) add_once(twin_of(reader).imports, id);
    if (stays) {
      if (writer.twin) add_once(stage_of(writer, 1).imports, id);
      if (reader.twin) add_once(stage_of(reader, -1).exports, id);
    } else {
      add_once(stage_of(writer).exports, id);
      add_once(stage_of(reader).imports, id);
    }
  }

  const Program& whole_;
  size_t stream_bytes_;
  SplitProgram split_;
  // By value, as legs.
  std::vector<size_t> writers_;
  std::vector<std::optional<std::pair<size_t, size_t>>> exchanged_;  // from and until
};

}  // namespace

std::vector<int> layer_counts(const Placement& placement) {
  const double total = std::reduce(placement.shares.begin(), placement.shares.end());
  std::vector<int> counts;
  double before = 0;
  int given = 0;
  for (const double share : placement.shares) {
    before += share;
    given += counts.emplace_back(static_cast<int>(std::lround(before / total * placement.gpu_layers)) - given);
  }
  return counts;
}

std::vector<Side> gpus_of(const Placement& placement) {
  const std::vector<int> counts = layer_counts(placement);
  std::vector<Side> sides;
  for (int i = 0; i < std::ssize(counts) && placement.gpu_layers > 0; ++i) {
    if (placement.by_tensor ? placement.shares[i] > 0 : counts[i] > 0) sides.push_back(kGpu + i);
  }
  return sides;
}

std::vector<Side> sides_of(const Model& model, const Placement& placement) {
  const std::vector<Side> layers = sides_of_layers(model.facts, placement);
  const std::vector<Op>& ops = model.program.stages[0].ops;
  std::vector<Side> sides, cache_sides(model.program.caches.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    Side& side = sides.emplace_back(side_by_layer(ops[i], model.op_layers[i], layers, placement));
    const Pin pin = i < placement.pins.size() && placement.gpu_layers > 0 ? placement.pins[i] : Pin::none;
    if (pin == Pin::host) side = kHost;
    if (pin == Pin::gpu && side == kHost)
      side = std::max(layers[std::max(model.op_layers[i], 0)], first_gpu(placement));
    if (const auto* attention = std::get_if<Attention>(&ops[i])) {
      if (attention->k) cache_sides[attention->cache] = side;
      side = cache_sides[attention->cache];  // a layer that shares a cache attends where that cache is
    }
  }
  return sides;
}

SplitProgram split_program(const Model& model, const Placement& placement) {
  const std::vector<Op>& ops = model.program.stages[0].ops;
  const std::vector<Side> sides = sides_of(model, placement);
  std::vector<std::optional<int>> cuts(ops.size() + 1);  // before an operation: the least tokens of a twin, or 0
  for (const StreamedRun& run : streamed_runs(model, placement)) {
    cuts[run.first_op] = run.least_tokens;
    cuts[run.end_op] = 0;
  }
  if (model.first_draft_op) cuts[*model.first_draft_op] = 0;
  Splitter splitter(model.program, placement);
  for (size_t i = 0; i < ops.size(); ++i) {
    if (i == 0 || sides[i] != sides[i - 1] || cuts[i]) splitter.start_leg(sides[i], cuts[i].value_or(0));
    if (i >= model.first_draft_op.value_or(ops.size())) splitter.mark_as_drafting();
    splitter.add(ops[i]);
  }
  SplitProgram split = splitter.finish();
  const std::vector<Side> gpus = gpus_of(placement);
  if (placement.by_tensor && gpus.size() > 1) {
    std::vector<double> shares = placement.shares;
    std::erase(shares, 0);
    std::vector<Program> shards = shard_program(std::move(split.programs[split.first_gpu]), shares);
    for (size_t rank = 0; rank < gpus.size(); ++rank) split.programs[gpus[rank]] = std::move(shards[rank]);
  }
  for (const Side side : gpus) split.programs[side].origin = wire::pack(outline_of(model), placement, side);
  return split;
}

}  // namespace hearth
