#include "model/placement.h"

#include <algorithm>

namespace hearth {
namespace {

Side side_by_layer(const Op& op, int layer, const ModelFacts& facts, const Placement& placement) {
  if (std::holds_alternative<Embed>(op)) return placement.gpu_embeddings ? kGpu : kHost;
  if (std::holds_alternative<Experts>(op) && layer < placement.cpu_moe_layers) return kHost;
  return facts.layers - std::max(layer, 0) < placement.gpu_layers ? kGpu : kHost;
}

// Where a value is written, and whether the other side has been given it.
struct Origin {
  Side side = kHost;
  size_t stage = 0;
  bool crossed = false;
};

}  // namespace

SplitProgram split_program(const Model& model, const Placement& placement) {
  const Program& whole = model.program;
  SplitProgram split;
  for (Program& program : split.programs) program = {whole.values, whole.caches, {}};
  std::vector<Origin> origins(whole.values.size());
  std::vector<Side> cache_sides(whole.caches.size());

  const std::vector<Op>& ops = whole.stages[0].ops;
  for (size_t i = 0; i < ops.size(); ++i) {
    Side side = side_by_layer(ops[i], model.op_layers[i], model.facts, placement);
    if (const auto* attention = std::get_if<Attention>(&ops[i])) {
      if (attention->k) cache_sides[attention->cache] = side;
      side = cache_sides[attention->cache];  // a layer that shares a cache attends where that cache is
    }
    std::vector<Stage>& stages = split.programs[side].stages;
    if (split.order.empty() || split.order.back() != side) {
      split.order.push_back(side);
      stages.emplace_back();
    }
    for (const Value input : inputs_of(ops[i])) {
      Origin& origin = origins[input.id];
      if (origin.side == side || origin.crossed) continue;
      origin.crossed = true;
      split.programs[origin.side].stages[origin.stage].exports.push_back(input.id);
      stages.back().imports.push_back(input.id);
    }
    for (const Value output : outputs_of(ops[i])) origins[output.id] = {side, stages.size() - 1};
    stages.back().ops.push_back(ops[i]);
  }
  return split;
}

}  // namespace hearth
