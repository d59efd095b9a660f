#include "model/blocks/draft_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace hearth {
namespace {

// The left or the right half of each row. Where that would cut a block of weights, as floats.
Tensor half_of(const Tensor& whole, int side) {
  const int64_t columns = whole.columns / 2;
  const bool decodes = columns % weight_info(whole.type).block_weights != 0;
  Tensor half{fmt::format("{} half {}", whole.name, side), decodes ? WeightType::F32 : whole.type, columns, whole.rows};
  half.read_rows = [whole, side, decodes, bytes = half.row_bytes()](int64_t first, int64_t count, uint8_t* out) {
    std::vector<uint8_t> stored(count * whole.row_bytes());
    std::vector<float> decoded(decodes ? whole.columns : 0);
    whole.read_rows(first, count, stored.data());
    for (int64_t i = 0; i < count; ++i) {
      const uint8_t* row = &stored[i * whole.row_bytes()];
      if (decodes) {
        decode_weights(whole.type, row, whole.columns, decoded.data());
        row = reinterpret_cast<const uint8_t*>(decoded.data());
      }
      out = std::copy_n(row + side * bytes, bytes, out);
    }
  };
  return half;
}

}  // namespace

DraftBuilder::DraftBuilder(const Metadata& metadata, TensorSource& tensors, Model target)
    : Builder(metadata, tensors, std::move(target)),
      target_ops_(ops().size()),
      embedding_(std::get<Embed>(ops().front())),
      head_(std::get<Linear>(ops()[target_ops_ - 2])) {}

int DraftBuilder::target_cache(bool slides, int head_size) const {
  const std::vector<KvCache>& caches = model_.program.caches;
  for (int id = static_cast<int>(caches.size()) - 1; id >= 0; --id) {
    if ((caches[id].window != 0) != slides) continue;
    if (caches[id].head_size == head_size) return id;
    fail("its attention heads have size {}, and the model's {}", head_size, caches[id].head_size);
  }
  fail("it reads the keys of a {} layer, and the model has none", slides ? "sliding-window" : "global");
}

Value DraftBuilder::target_states(Rows rows) {
  if (rows == Rows::all) {
    // The target stops short of the last layer's end for tokens without logits. Now only its head leaves them out.
    std::vector<ValueShape>& values = model_.program.values;
    for (int id = 0; id < std::ssize(values); ++id) {
      if (values[id].rows == Rows::outputs && id != head_.products[0].out.id) values[id].rows = Rows::both;
    }
    rows_ = Rows::outputs;
    const Value kept = std::get<Linear>(ops()[target_ops_ - 2]).in = new_value(head_.in.width);
    ops().insert(ops().end() - 2, KeepOutputs{head_.in, kept});
    model_.op_layers.push_back(model_.facts.layers);
  }
  rows_ = rows;
  return normed(head_.in, head_.norm);
}

void DraftBuilder::start_draft_step(bool stands_still) {
  model_.first_draft_op = ops().size();
  model_.program.drafts_stand_still = stands_still;
  rows_ = Rows::outputs;
}

Value DraftBuilder::normed(Value in, Norm norm) {
  return emit(Combine{.first = {in}, .norm = std::move(norm)}, in.width);
}

Value DraftBuilder::project_both(std::string_view stem, Value left, Norm left_norm, Value right, Norm right_norm) {
  const Tensor weight = matrix(std::string(stem) + ".weight", {int64_t{2} * left.width, width()});
  const Value first = linear(left, std::move(left_norm), {{{half_of(weight, 0)}}})[0];
  const Value second = linear(right, std::move(right_norm), {{{half_of(weight, 1)}}})[0];
  return emit(Combine{.base = first, .first = {second}}, width());
}

void DraftBuilder::logits(Value in, Affine head) { add(Logits{linear(in, {}, {{std::move(head)}})[0]}); }

Model DraftBuilder::finish() && {
  std::ranges::fill(std::span(model_.op_layers).subspan(target_ops_), model_.facts.layers);  // beside the head
  return std::move(model_);
}

}  // namespace hearth
