#include "device/cpu/weights.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace hearth::cpu {
namespace {

// Small enough to stay in the L2 cache between the read and the repacking.
constexpr size_t kReadBytes = size_t{192} << 10;

// Looking up a grid format's points at each use halves one core's speed, but reads fewer bytes. Above this many
// threads, the memory's bandwidth is the tighter limit.
constexpr int kMostThreadsToLookUpOnce = 6;

}  // namespace

Matrix::Matrix(Tensor tensor, const Kernels& kernels)
    : tensor_(std::move(tensor)),
      product_(&kernels.of(tensor_.type)),
      panel_rows_(kernels.panel),
      panels_(ceil_div(rows(), panel_rows_)),
      indexed_(product_->look_up != nullptr) {
  if (tensor_.columns % 32 != 0) fail("the rows of {} have {} columns, not a multiple of 32", tensor_.name, columns());
}

const uint8_t* Matrix::stored_rows(int64_t panel, uint8_t* buffer) const {
  const bool whole = (panel % panels_ + 1) * panel_rows_ <= tensor_.rows;
  if (tensor_.mapped != nullptr && whole) return tensor_.mapped + first_row(panel) * tensor_.row_bytes();
  read_panels(panel, 1, buffer);
  return buffer;
}

// The panels lie in one matrix.
void Matrix::read_panels(int64_t first, int count, uint8_t* out) const {
  const int64_t wanted = int64_t{count} * panel_rows_;
  const int64_t present = std::min(wanted, tensor_.rows - first % panels_ * panel_rows_);
  tensor_.read_rows(first_row(first), present, out);
  memset(out + present * tensor_.row_bytes(), 0, (wanted - present) * tensor_.row_bytes());
}

void Matrix::repack(const uint8_t* rows, uint8_t* out, size_t second_band) const {
  const size_t row_bytes = tensor_.row_bytes();
  product_->repack(rows, row_bytes, columns(), out);
  product_->repack(rows + row_bytes * panel_rows_ / 2, row_bytes, columns(), out + second_band);
}

void Matrix::load_panel(int64_t panel, const uint8_t* rows, uint8_t* buffer) const {
  uint8_t* out = packed_ + panel * band_bytes();
  if (indexed_ || product_->look_up == nullptr) return repack(rows, out, second_band_);
  const size_t indexed_bytes = bytes_of(columns(), true);
  repack(rows, buffer, indexed_bytes);
  for (const int band : {0, 1}) product_->look_up(buffer + band * indexed_bytes, columns(), out + band * second_band_);
}

const Matrix& Weights::add(const Tensor& tensor, const Kernels& kernels) {
  return matrices_.try_emplace(tensor.name, tensor, kernels).first->second;
}

size_t Weights::fit(size_t budget, int threads) {
  size_t least = 0;
  std::vector<Matrix*> by_use;  // first those that every token reads
  for (auto& [name, matrix] : matrices_) {
    least += matrix.packed_bytes(matrix.indexed_);
    by_use.push_back(&matrix);
  }
  std::ranges::stable_sort(by_use, {}, [](const Matrix* matrix) { return matrix->tensor_.matrices; });

  size_t used = 0;
  if (least > budget) {
    // Half of the RAM is left for the file's cached pages.
    for (Matrix* matrix : by_use) {
      const size_t bytes = matrix->packed_bytes(matrix->indexed_);
      matrix->resident_ = used + bytes <= budget / 2;
      if (matrix->resident_) used += bytes;
    }
    overflow_bytes_ = least - used;
    return used;
  }
  used = least;
  for (Matrix* matrix : by_use) {
    const size_t more = matrix->packed_bytes(false) - matrix->packed_bytes(matrix->indexed_);
    if (threads > kMostThreadsToLookUpOnce || used + more > budget - budget / 8) continue;
    matrix->indexed_ = false;
    used += more;
  }
  return used;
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
  size_t buffer_bytes = 0;
  for (const auto& [name, matrix] : matrices_) total += matrix.resident_ ? matrix.packed_bytes(matrix.indexed_) : 0;
  memory_ = Pages(total);

  uint8_t* next = memory_.at();
  for (auto& [name, matrix] : matrices_) {
    if (!matrix.resident_) continue;
    matrix.packed_ = next;
    matrix.second_band_ = static_cast<ptrdiff_t>(matrix.packed_bytes(matrix.indexed_) / 2);
    next += 2 * matrix.second_band_;
    const size_t stored_bytes = matrix.stored_panel_bytes();
    buffer_bytes =
        std::max(buffer_bytes, std::max(kReadBytes, stored_bytes) + 2 * matrix.bytes_of(matrix.columns(), true));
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
    uint8_t* rows = buffers.at(thread * buffer_bytes);
    matrix->read_panels(first, count, rows);
    const size_t bytes = matrix->stored_panel_bytes();
    for (int i = 0; i < count; ++i) matrix->load_panel(first + i, rows + i * bytes, rows + count * bytes);
  });
}

}  // namespace hearth::cpu
