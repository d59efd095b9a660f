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
    : tensor_(std::move(tensor)),
      product_(&kernels.of(tensor_.type)),
      panel_rows_(kernels.panel),
      panels_(ceil_div(rows(), panel_rows_)),
      band_bytes_(tensor_.columns * product_->slab_bytes / kSlab) {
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

const Matrix& Weights::add(const Tensor& tensor, const Kernels& kernels) {
  return matrices_.try_emplace(tensor.name, tensor, kernels).first->second;
}

size_t Weights::fit(size_t budget) {
  size_t compact = 0;
  std::vector<Matrix*> by_use;  // first those that every token reads
  for (auto& [name, matrix] : matrices_) {
    compact += grows(matrix) ? matrix.tensor_.bytes() : matrix.packed_bytes();
    by_use.push_back(&matrix);
  }
  std::ranges::stable_sort(by_use, {}, [](const Matrix* matrix) { return matrix->tensor_.matrices; });

  // Grid formats are unpacked only while an eighth of the RAM stays free. A model larger than the RAM leaves half of it
  // for the file's cached pages.
  const bool fits = compact <= budget;
  const size_t limit = fits ? budget - budget / 8 : budget / 2;
  size_t used = fits ? compact : 0;
  for (Matrix* matrix : by_use) {
    if (fits && !grows(*matrix)) continue;
    const size_t more = matrix->packed_bytes() - (fits ? matrix->tensor_.bytes() : 0);
    matrix->resident_ = (fits || !grows(*matrix)) && used + more <= limit;
    if (matrix->resident_) used += more;
  }
  overflow_bytes_ = fits ? 0 : compact - used;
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
    uint8_t* rows = buffers.at(thread * buffer_bytes);
    matrix->read_panels(first, count, rows);
    for (int64_t panel = first; panel < first + count;
         ++panel, rows += matrix->panel_rows_ * matrix->tensor_.row_bytes()) {
      matrix->repack(rows, matrix->packed_ + panel * matrix->band_bytes(), matrix->packed_bytes() / 2);
    }
  });
}

}  // namespace hearth::cpu
