#pragma once

#include <optional>
#include <string_view>

#include "model/model.h"

namespace hearth {

constexpr int kMostLayers = 4096;
constexpr int64_t kLargestCount = 1 << 24;  // of anything in a header, so that products fit 64 bits

// In GGUF's order: the contiguous dimension first.
struct TensorShape {
  int64_t columns = 1;
  int64_t rows = 1;
  int64_t matrices = 1;

  bool operator==(const TensorShape&) const = default;
};

// Where a family's tensors come from: a file, or a generator that makes whatever is asked for.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  virtual bool has(const std::string& name) const = 0;
  virtual Tensor get(const std::string& name, TensorShape shape) = 0;
};

class FileTensors final : public TensorSource {
 public:
  explicit FileTensors(const ModelFile& file) : file_(file) {}

  bool has(const std::string& name) const override { return file_.tensors.contains(name); }
  Tensor get(const std::string& name, TensorShape shape) override;

 private:
  const ModelFile& file_;
};

// Collects a model's operations as its family lists them. Keys are named without the architecture's prefix, and
// tensors without "blk.N." while a layer is open.
class Builder {
 public:
  Builder(const Metadata& metadata, TensorSource& tensors);

  // A key that holds an array gives the open layer's entry.
  bool has_key(std::string_view key) const;
  int count(std::string_view key, std::optional<int> fallback = {}) const;  // 0 or more
  int size(std::string_view key, std::optional<int> fallback = {}) const;   // 1 or more
  float number(std::string_view key, std::optional<float> fallback = {}) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  bool has(std::string_view name) const;
  Tensor matrix(std::string_view name, TensorShape shape);
  std::vector<float> floats(std::string_view name, TensorShape shape);
  Affine affine(std::string_view stem, TensorShape shape);  // stem.weight, and stem.bias if the file has it
  Norm norm(std::string_view stem, int width);
  Norm weightless_norm(int width) const { return {width, epsilon_}; }

  int width() const { return width_; }
  int layers() const { return layers_; }
  int layer() const { return layer_; }
  int vocabulary() const { return model_.facts.vocabulary; }

  // Opens a layer; layers() opens the head.
  void open(int layer) { layer_ = layer; }
  // The layers after this one write neither cache nor state.
  void set_last_stateful_layer(int layer) { last_stateful_layer_ = layer; }

  Value new_value(int64_t width);
  // A new cache, or the `shared` one, which must have the same shape.
  int use_cache(KvCache shape, std::optional<int> shared);
  void add(Op op);

  // These add an operation, and make the values that it writes.
  template <class Operation>
  Value emit(Operation op, int64_t width) {
    const Value out = op.out = new_value(width);
    add(std::move(op));
    return out;
  }
  std::vector<Value> linear(Value in, Norm norm, std::vector<Product> products);
  Value project(Value in, std::string_view stem, int rows);
  void add_to_stream(Combine combine);

  // Takes a mixer's output. After the last mixer that writes cache or state, only tokens with logits go on.
  Value after_mixer(Value mixed);

  Model finish() && { return std::move(model_); }

  Value stream;        // the residual stream
  Value layer_inputs;  // a second value that every layer reads, if the family has one

 protected:
  // Goes on after another model's operations. Tensors get names that differ from that model's.
  Builder(const Metadata& metadata, TensorSource& tensors, Model earlier);

  std::vector<Op>& ops() { return model_.program.stages[0].ops; }

  Model model_;
  Rows rows_ = Rows::all;

 private:
  std::string full_name(std::string_view name) const;

  const Metadata& metadata_;
  TensorSource& tensors_;
  std::string prefix_;
  std::string tensor_suffix_;
  int layers_ = 0;
  int layer_ = -1;
  std::optional<int> last_stateful_layer_;
  int width_ = 0;
  float epsilon_ = 0;
};

}  // namespace hearth
