#include "device/cuda/pass_builder.h"

namespace hearth::cuda {
namespace {

constexpr int kUnused = -1;

}  // namespace

PassBuilder::PassBuilder(Workspace& workspace, const Pass& pass)
    : workspace(workspace), pass(pass), most_rows(workspace.most_rows(pass)) {
  for (size_t id = 0; id < workspace.program.values.size(); ++id) {
    add_buffer(shape_of(workspace.program.values[id].width, workspace.is_half[id]), 0);
  }
}

int PassBuilder::add_buffer(Shape shape, size_t bytes) {
  shapes_.push_back(shape);
  plan_.buffers.push_back({kUnused, kUnused, bytes});
  return static_cast<int>(shapes_.size()) - 1;
}

void* PassBuilder::use(int buffer) {
  Lifetime& life = plan_.buffers[buffer];
  if (life.first == kUnused) life.first = moment_;
  life.last = moment_;
  if (life.bytes == 0)
    life.bytes = static_cast<size_t>(most_rows) * shapes_[buffer].stride * (shapes_[buffer].half ? 2 : 4);
  return workspace.buffer(pass, buffer);
}

Value PassBuilder::temporary(int width, bool half, int copies) {
  const Shape shape = shape_of(width, half);
  return {add_buffer(shape, static_cast<size_t>(most_rows) * copies * shape.stride * (half ? 2 : 4)), 0, width};
}

Value PassBuilder::resolve(Value value) const {
  const auto alias = aliases_.find(value.id);
  return alias == aliases_.end() ? value : alias->second.columns(value.offset, value.width);
}

View PassBuilder::view_at(void* data, Shape shape, bool wide, int row, int column) {
  const size_t offset = (static_cast<size_t>(row) * shape.stride + column) * (shape.half ? 2 : 4);
  const Storage halves = wide ? Storage::wide_f16 : Storage::narrow_f16;
  return {static_cast<uint8_t*>(data) + offset, shape.stride, shape.half ? halves : Storage::f32};
}

View PassBuilder::view(Value value) {
  if (!value) return {};
  value = resolve(value);
  return view_at(use(value.id), shapes_[value.id], wide(), 0, value.offset);
}

View PassBuilder::view_in_prompt(Value value) const {
  return view_at(workspace.buffer({pass.stage, PassKind::prompt}, value.id), shapes_[value.id], true, pass.first_row,
                 value.offset);
}

MatrixArgs PassBuilder::matrix(const Tensor& main, const Tensor& up) {
  if (stream_bytes() == 0) return workspace.weights.matrix(main, up);
  MatrixArgs& args = plan_.slices.emplace_back(workspace.stream.place(main, up)).args;
  args.grid = workspace.weights.grid(main.type);
  return args;
}

void PassBuilder::end_moment(const std::vector<Value>& written) {
  ++moment_;
  just_written_.clear();
  for (const Value value : written) just_written_.push_back(value.id);
}

}  // namespace hearth::cuda
