#pragma once

#include <algorithm>

#include "base/error.h"
#include "device/cuda/planner.h"

namespace hearth::cuda {

// Collects a pass's launches and notes when each buffer is in use. Launches of one "moment" never share memory.
class PassBuilder {
 public:
  PassBuilder(Workspace& workspace, const Pass& pass);

  bool wide() const { return pass.kind == PassKind::prompt; }

  View view(Value value);
  // A buffer of `copies` rows for each token, which lasts as long as views are taken of it.
  Value temporary(int width, bool half, int copies = 1);
  // Likewise, without rows.
  int reserve(size_t bytes) { return add_buffer({}, bytes); }
  template <class T>
  T* memory(int buffer) {
    return static_cast<T*>(use(buffer));
  }
  // Memory for this moment.
  template <class T>
  T* scratch(size_t count) {
    return memory<T>(reserve(count * sizeof(T)));
  }
  // From here on `name` stands for `value`.
  void alias(Value name, Value value) { aliases_[name.id] = resolve(value); }
  Value resolve(Value value) const;
  // Where the prompt pass left the rows of this tail.
  View view_in_prompt(Value value) const;

  size_t stream_bytes() const { return workspace.program.stages[pass.stage].stream_bytes; }
  // In a streamed stage, these must be the only weights of the next launch that reads any.
  MatrixArgs matrix(const Tensor& main, const Tensor& up);

  NormArgs norm(const Norm& norm) {
    return {workspace.weights.floats(norm.weight), norm.epsilon, static_cast<bool>(norm), 0};
  }

  template <class Args>
  Launch& emit(std::string_view kernel, int variant, std::array<int, 3> grid, int shared_bytes, const Args& args) {
    if (static_cast<size_t>(shared_bytes) > workspace.gpu.shared_memory) {
      fail("the kernel '{}' needs {} bytes of shared memory for this model, and {} has {}", kernel, shared_bytes,
           workspace.gpu.name, workspace.gpu.shared_memory);
    }
    return plan_.launches.emplace_back(make_launch(kernel, variant, grid, shared_bytes, args));
  }
  void copy(View from, View to, int width) {
    emit("copy", 0, {ceil_div(width, 256), pass.rows, 1}, 0, CopyArgs{nullptr, from, to, width});
  }

  bool follows_mixer() const { return plan_.launches.back().mixes; }

  int meetings() const { return static_cast<int>(plan_.meetings.size()); }
  void meet(std::vector<size_t> bytes_by_rank) {
    plan_.meetings.push_back({plan_.launches.size(), std::move(bytes_by_rank)});
  }

  // Ends a moment, whose launches wrote these values.
  void end_moment(const std::vector<Value>& written);
  // False only if the latest kernel is known not to have written it.
  bool just_written(Value value) const { return std::ranges::count(just_written_, resolve(value).id) > 0; }

  PassPlan take_plan() { return std::move(plan_); }

  Workspace& workspace;
  const Pass pass;
  const int most_rows;

 private:
  struct Shape {
    int stride = 0;
    bool half = false;
  };

  static Shape shape_of(int width, bool half) { return {round_up(width, 32), half}; }
  static View view_at(void* data, Shape shape, bool wide, int row, int column);
  int add_buffer(Shape shape, size_t bytes);
  void* use(int buffer);

  PassPlan plan_;
  std::vector<Shape> shapes_;
  std::map<int, Value> aliases_;
  std::vector<int> just_written_;
  int moment_ = 0;
};

}  // namespace hearth::cuda
