#include "device/cpu/weights.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "format/grids.h"

namespace hearth::cpu {
namespace {

// Small enough to stay in the L2 cache between the read and the repacking.
constexpr size_t kReadBytes = size_t{192} << 10;

bool grows(const Matrix& matrix) { return !grid_of(matrix.tensor().type).empty(); }

}  // namespace

Matrix::Matrix(Tensor tensor, const Kernels& kernels)
    : tensor_(std::move(tensor)), product_(&kernels.of(tensor_.type)), panel_rows_(kernels.panel) {
  if (tensor_.columns % 32 != 0) fail("the rows of {} have {} columns, not a multiple of 32", tensor_.name, columns());
}

const uint8_t* Matrix::panel(int64_t index, uint8_t* buffer) const {
  if (resident_) return packed_ + index * panel_bytes();
  repack(index, 1, tensor_.mapped, buffer + round_up<size_t>(panel_bytes(), 64), buffer);
  return buffer;
}

// The panels lie in one matrix. `stored` has room for their rows.
void Matrix::repack(int64_t first_panel, int count, const uint8_t* mapped, uint8_t* stored, uint8_t* out) const {
  const size_t row_bytes = tensor_.row_bytes();
  const int64_t row_in_matrix = first_panel % panels() * panel_rows_;
  const int64_t first_row = first_panel / panels() * tensor_.rows + row_in_matrix;
  const int64_t wanted = int64_t{count} * panel_rows_;
  const int64_t present = std::min(wanted, tensor_.rows - row_in_matrix);
  const uint8_t* rows = stored;
  if (mapped != nullptr && present == wanted) {
    rows = mapped + first_row * row_bytes;
  } else {
    tensor_.read_rows(first_row, present, stored);
    memset(stored + present * row_bytes, 0, (wanted - present) * row_bytes);
  }
  for (int i = 0; i < count; ++i) {
    product_->repack(rows + row_bytes * i * panel_rows_, row_bytes, columns(), out + i * panel_bytes());
  }
}

const Matrix& Weights::add(const Tensor& tensor, const Kernels& kernels) {
  return matrices_.try_emplace(tensor.name, tensor, kernels).first->second;
}

size_t Weights::fit(size_t budget) {
  size_t unpacked = 0;
  size_t compact = 0;
  std::vector<Matrix*> by_use;
  for (auto& [name, matrix] : matrices_) {
    unpacked += matrix.packed_bytes();
    compact += grows(matrix) ? matrix.tensor_.bytes() : matrix.packed_bytes();
    by_use.push_back(&matrix);
  }
  if (unpacked <= budget / 8 * 7) return unpacked;

  // A model larger than RAM keeps what every token reads, and leaves half of the RAM for the file's cached pages.
  const bool fits = compact <= budget;
  std::ranges::stable_sort(by_use, {}, [](const Matrix* matrix) { return matrix->tensor_.matrices; });
  size_t resident = 0;
  for (Matrix* matrix : by_use) {
    matrix->resident_ = !grows(*matrix) && (fits || resident + matrix->packed_bytes() <= budget / 2);
    if (matrix->resident_) resident += matrix->packed_bytes();
  }
  overflow_bytes_ = fits ? 0 : compact - resident;
  return fits ? compact : resident;
}

void Weights::load(ThreadPool& pool) {
  if (overflow_bytes_ > 0) {
    log_warning("the model is larger than the free RAM: {} MiB of it is read from the file as needed, which is slow",
                ceil_div(overflow_bytes_, size_t{1} << 20));
  }
  struct Batch {
    const Matrix* matrix;
    int64_t first_panel;
    int count;
  };
  std::vector<Batch> batches;
  size_t total = 0;
  size_t buffer_bytes = kReadBytes;
  for (const auto& [name, matrix] : matrices_) total += matrix.resident_ ? matrix.packed_bytes() : 0;
  memory_ = Pages(total);

  uint8_t* next = memory_.at();
  for (auto& [name, matrix] : matrices_) {
    if (!matrix.resident_) continue;
    matrix.packed_ = next;
    next += matrix.packed_bytes();
    const size_t stored_bytes = matrix.panel_rows_ * matrix.tensor_.row_bytes();
    buffer_bytes = std::max(buffer_bytes, stored_bytes);
    const int step = static_cast<int>(std::max<size_t>(kReadBytes / stored_bytes, 1));
    for (int64_t m = 0; m < matrix.tensor_.matrices; ++m) {
      for (int panel = 0; panel < matrix.panels(); panel += step) {
        batches.push_back({&matrix, m * matrix.panels() + panel, std::min(step, matrix.panels() - panel)});
      }
    }
  }
  const Pages buffers(buffer_bytes * pool.size(), Pages::Size::small);
  pool.run(static_cast<int>(batches.size()), [&](int index, int thread) {
    const auto& [matrix, first, count] = batches[index];
    matrix->repack(first, count, nullptr, buffers.at(thread * buffer_bytes),
                   matrix->packed_ + first * matrix->panel_bytes());
  });
}

}  // namespace hearth::cpu
