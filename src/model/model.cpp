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

}  // namespace

Tensor FileTensors::get(const std::string& name, TensorShape shape) {
  Tensor tensor = file_.find(name);
  if (!tensor) fail("the model lacks tensor {}, of shape {}", name, text_of(shape));
  if (const TensorShape found{tensor.columns, tensor.rows, tensor.matrices}; found != shape) {
    fail("tensor {} has shape {}, but the model's header calls for {}", name, text_of(found), text_of(shape));
  }
  return tensor;
}

Model build_model(const ModelFile& file) {
  FileTensors tensors(file);
  return build_model(file.metadata, tensors);
}

Model without_head(Model model) {
  std::vector<Op>& ops = model.program.stages[0].ops;
  Op& head = ops[ops.size() - 2];
  Linear linear = std::get<Linear>(std::move(head));
  const Value states{linear.products[0].out.id, 0, linear.in.width};
  model.facts.embedding = model.program.values[states.id].width = states.width;
  head = Combine{.first = {linear.in}, .norm = std::move(linear.norm), .out = states};
  ops.back() = Logits{states};
  return model;
}

}  // namespace hearth
