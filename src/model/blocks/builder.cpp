#include "model/blocks/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace hearth {

Builder::Builder(const Metadata& metadata, TensorSource& tensors, Model earlier)
    : model_(std::move(earlier)),
      metadata_(metadata),
      tensors_(tensors),
      prefix_(std::string(metadata.text("general.architecture")) + '.'),
      tensor_suffix_(model_.op_layers.empty() ? "" : " of the drafter") {
  layers_ = size("block_count");
  width_ = size("embedding_length");
  epsilon_ = number("attention.layer_norm_rms_epsilon");
}

Builder::Builder(const Metadata& metadata, TensorSource& tensors) : Builder(metadata, tensors, {}) {
  ModelFacts& facts = model_.facts;
  facts.layers = layers_ -= count("nextn_predict_layers", 0);
  if (facts.layers < 1 || facts.layers > kMostLayers) {
    fail("the model has {} main layers; it must have from 1 to {}", facts.layers, kMostLayers);
  }
  const size_t tokens = metadata.texts("tokenizer.ggml.tokens").size();
  facts.vocabulary = tokens != 0 ? static_cast<int>(tokens) : size("vocab_size");
  facts.trained_context = size("context_length");
  last_stateful_layer_ = facts.layers - 1;
  model_.program.stages.emplace_back();
}

bool Builder::has_key(std::string_view key) const { return metadata_.has(prefix_ + std::string(key)); }

int Builder::count(std::string_view key, std::optional<int> fallback) const {
  if (fallback && !has_key(key)) return *fallback;
  const std::string full_key = prefix_ + std::string(key);
  const std::span<const int64_t> entries = metadata_.integers(full_key);
  const auto entry = static_cast<size_t>(std::max(layer_, 0));
  if (entries.size() > 1 && entry >= entries.size()) fail("{} has no entry for layer {}", full_key, entry);
  const int64_t value = entries.empty() ? metadata_.integer(full_key) : entries[std::min(entry, entries.size() - 1)];
  if (value < 0 || value > kLargestCount) fail("{} is {}; it must be from 0 to {}", full_key, value, kLargestCount);
  return static_cast<int>(value);
}

int Builder::size(std::string_view key, std::optional<int> fallback) const {
  const int value = count(key, fallback);
  if (value < 1) fail("{}{} is {}; it must be at least 1", prefix_, key, value);
  return value;
}

float Builder::number(std::string_view key, std::optional<float> fallback) const {
  if (fallback && !has_key(key)) return *fallback;
  const float value = metadata_.number(prefix_ + std::string(key));
  if (!std::isfinite(value)) fail("{}{} is {}; it must be a finite number", prefix_, key, value);
  return value;
}

std::string Builder::text(std::string_view key, std::string_view fallback) const {
  return std::string(metadata_.text(prefix_ + std::string(key), fallback));
}

std::string Builder::full_name(std::string_view name) const {
  return layer_ >= 0 && layer_ < layers() ? fmt::format("blk.{}.{}", layer_, name) : std::string(name);
}

bool Builder::has(std::string_view name) const { return tensors_.has(full_name(name)); }

Tensor Builder::matrix(std::string_view name, TensorShape shape) {
  Tensor tensor = tensors_.get(full_name(name), shape);
  if (shape.columns % 32 != 0)
    fail("tensor {} has rows of {} values, which is no multiple of 32", tensor.name, shape.columns);
  tensor.name += tensor_suffix_;
  return tensor;
}

std::vector<float> Builder::floats(std::string_view name, TensorShape shape) {
  return read_floats(tensors_.get(full_name(name), shape));
}

Affine Builder::affine(std::string_view stem, TensorShape shape) {
  Affine affine{matrix(std::string(stem) + ".weight", shape)};
  if (const std::string bias = std::string(stem) + ".bias"; has(bias)) {
    affine.bias = floats(bias, {shape.rows, shape.matrices});
  }
  return affine;
}

Norm Builder::norm(std::string_view stem, int width) {
  return {width, epsilon_, floats(std::string(stem) + ".weight", {width})};
}

Value Builder::new_value(int64_t width) {
  if (width > kLargestCount) fail("the model has a layer {} values wide; the limit is {}", width, kLargestCount);
  std::vector<ValueShape>& values = model_.program.values;
  values.push_back({static_cast<int>(width), rows_});
  return {static_cast<int>(values.size()) - 1, 0, static_cast<int>(width)};
}

int Builder::use_cache(KvCache shape, std::optional<int> shared) {
  std::vector<KvCache>& caches = model_.program.caches;
  if (shared) {
    if (caches[*shared].heads != shape.heads) {
      fail("layer {} has {} key heads, but the layer whose keys it shares has {}", layer_, shape.heads,
           caches[*shared].heads);
    }
    return *shared;
  }
  caches.push_back(shape);
  model_.facts.window = std::max(model_.facts.window, shape.window);
  return static_cast<int>(caches.size()) - 1;
}

void Builder::add(Op op) {
  model_.facts.recurrent |= std::holds_alternative<ShortConvolution>(op) || std::holds_alternative<DeltaRule>(op);
  model_.program.stages[0].ops.push_back(std::move(op));
  model_.op_layers.push_back(layer_);
}

std::vector<Value> Builder::linear(Value in, Norm norm, std::vector<Product> products) {
  std::vector<Value> outputs;
  for (Product& product : products) outputs.push_back(product.out = new_value(product.main.weight.rows));
  add(Linear{in, std::move(norm), std::move(products)});
  return outputs;
}

Value Builder::project(Value in, std::string_view stem, int rows) {
  return linear(in, {}, {{affine(stem, {in.width, rows})}})[0];
}

void Builder::add_to_stream(Combine combine) {
  combine.base = stream;
  stream = emit(std::move(combine), width_);
}

Value Builder::after_mixer(Value mixed) {
  if (layer_ != last_stateful_layer_) return mixed;
  rows_ = Rows::outputs;
  for (Value* value : {&mixed, &stream, &layer_inputs}) {
    if (*value) *value = emit(KeepOutputs{*value}, value->width);
  }
  return mixed;
}

}  // namespace hearth
