#include "format/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"
#include "base/thread_pool.h"
#include "format/quantize/encode.h"

namespace hearth {
namespace {

constexpr int kQuantizationVersion = 2;
constexpr int64_t kTaskWeights = 1 << 15;  // small enough for the allocator to reuse its buffers

// With a mean of about 1 in each matrix. The floor serves experts and columns that the text never reached.
std::vector<float> importance_for(const Tensor& tensor, const Importance& importance) {
  constexpr float kFloor = 1e-4F;
  const auto found = importance.find(tensor.name);
  if (found == importance.end()) return {};
  std::vector<float> values = found->second;
  if (std::ssize(values) != tensor.columns * tensor.matrices) {
    fail("the importance matrix is of another model: it has {} values for {}, which has {} columns", values.size(),
         tensor.name, tensor.columns * tensor.matrices);
  }
  for (int64_t matrix = 0; matrix < tensor.matrices; ++matrix) {
    const auto columns = std::span(values).subspan(matrix * tensor.columns, tensor.columns);
    const double mean = std::accumulate(columns.begin(), columns.end(), 0.0) / static_cast<double>(tensor.columns);
    for (float& value : columns) value = mean > 0 ? std::max(static_cast<float>(value / mean), kFloor) : 1;
  }
  return values;
}

void convert_rows(const Tensor& source, WeightType type, std::span<const float> importance, int64_t first_row,
                  int64_t count, uint8_t* out) {
  std::vector<uint8_t> stored(count * source.row_bytes());
  source.read_rows(first_row, count, stored.data());
  std::vector<float> weights(count * source.columns);
  decode_weights(source.type, stored.data(), std::ssize(weights), weights.data());

  // All but two formats hold their weights or scales as f16.
  const float limit = type == WeightType::F32 || type == WeightType::BF16 ? std::numeric_limits<float>::max() : 65504;
  const auto bad = std::ranges::find_if_not(weights, [limit](float weight) { return std::abs(weight) <= limit; });
  if (bad != weights.end()) {
    fail("tensor {} has the weight {}, which cannot be written as {}", source.name, *bad, weight_info(type).name);
  }
  std::vector<float> of_each;
  for (int64_t row = first_row; !importance.empty() && row < first_row + count; ++row) {
    const auto columns = importance.subspan(row / source.rows * source.columns, source.columns);
    of_each.insert(of_each.end(), columns.begin(), columns.end());
  }
  encode_weights(type, weights, out, of_each);
}

Tensor converted(const Tensor& source, WeightType type, const Importance& all,
                 const std::shared_ptr<ThreadPool>& pool) {
  if (source.type == type) return source;
  Tensor result = source;
  result.type = type;
  result.mapped = nullptr;
  result.read_rows = [source, type, pool, importance = importance_for(source, all), row_bytes = result.row_bytes()](
                         int64_t first_row, int64_t count, uint8_t* out) {
    const int64_t task_rows = ceil_div(kTaskWeights, source.columns);
    pool->run(static_cast<int>(ceil_div(count, task_rows)), [&](int task, int /*thread*/) {
      const int64_t row = task * task_rows;
      convert_rows(source, type, importance, first_row + row, std::min(task_rows, count - row), out + row * row_bytes);
    });
  };
  return result;
}

}  // namespace

ModelFile quantized(const ModelFile& model, const Recipe& recipe, int threads) {
  const auto is_in_model = [&](const auto& entry) { return model.tensors.contains(entry.first); };
  if (!recipe.importance.empty() && std::ranges::none_of(recipe.importance, is_in_model)) {
    fail("the importance matrix is of another model: it names none of this one's tensors");
  }
  if (recipe.importance.empty() && stored_bytes(recipe.mix.usual, 256) < stored_bytes(WeightType::Q2_K, 256)) {
    log_warning("{} spoils most models unless --imatrix says which weights matter", recipe.mix.name);
  }
  const auto pool = std::make_shared<ThreadPool>(threads);
  ModelFile result{.metadata = model.metadata};
  result.metadata.set_integer("general.file_type", recipe.mix.file_type);
  result.metadata.set_integer("general.quantization_version", kQuantizationVersion);
  for (const auto& [name, type] : choose_types(model, recipe))
    result.add(converted(model.find(name), type, recipe.importance, pool));
  return result;
}

}  // namespace hearth
