#include "model/model.h"

#include <fmt/format.h>

#include "base/error.h"
#include "model/families/families.h"

namespace hearth {
namespace {

std::string text_of(TensorShape shape) {
  if (shape.matrices != 1) return fmt::format("[{}, {}, {}]", shape.columns, shape.rows, shape.matrices);
  return shape.rows != 1 ? fmt::format("[{}, {}]", shape.columns, shape.rows) : fmt::format("[{}]", shape.columns);
}

class FileTensors final : public TensorSource {
 public:
  explicit FileTensors(const ModelFile& file) : file_(file) {}

  bool has(const std::string& name) const override { return file_.tensors.contains(name); }

  Tensor get(const std::string& name, TensorShape shape) override {
    Tensor tensor = file_.find(name);
    if (!tensor) fail("the model lacks tensor {}, of shape {}", name, text_of(shape));
    if (const TensorShape found{tensor.columns, tensor.rows, tensor.matrices}; found != shape) {
      fail("tensor {} has shape {}, but the model's header calls for {}", name, text_of(found), text_of(shape));
    }
    return tensor;
  }

 private:
  const ModelFile& file_;
};

}  // namespace

Model build_model(const ModelFile& file) {
  FileTensors tensors(file);
  return build_model(file.metadata, tensors);
}

}  // namespace hearth
