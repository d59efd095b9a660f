#pragma once

#include <map>
#include <string>

#include "base/pages.h"
#include "base/portable.h"
#include "base/thread_pool.h"
#include "device/cpu/kernels/kernels.h"

namespace hearth::cpu {

struct Panel {
  const uint8_t* first_band;
  ptrdiff_t second_band;  // its distance from the first
};

// A tensor as the first bands of all its panels, then the second. A matrix's last panel is filled up with zeros.
class Matrix {
 public:
  Matrix(Tensor tensor, const Kernels& kernels);

  const Tensor& tensor() const { return tensor_; }
  const ProductKernels& product() const { return *product_; }
  int columns() const { return static_cast<int>(tensor_.columns); }
  int rows() const { return static_cast<int>(tensor_.rows); }
  int panels() const { return panels_; }  // in each matrix
  size_t band_bytes() const { return band_bytes_; }
  size_t packed_bytes() const { return 2 * round_up<size_t>(tensor_.matrices * panels() * band_bytes(), 64); }

  // A panel, counted through all matrices. Unless the tensor is resident, it is made in `buffer`.
  Panel panel(int64_t index, uint8_t* buffer) const {
    if (resident_) return {packed_ + index * band_bytes_, static_cast<ptrdiff_t>(packed_bytes() / 2)};
    repack(stored_rows(index, buffer + 2 * band_bytes_), buffer, band_bytes_);
    return {buffer, static_cast<ptrdiff_t>(band_bytes_)};
  }
  size_t buffer_bytes() const { return 2 * band_bytes() + panel_rows_ * tensor_.row_bytes(); }

 private:
  friend class Weights;

  int64_t first_row(int64_t panel) const { return panel / panels_ * tensor_.rows + panel % panels_ * panel_rows_; }
  // A panel's rows as the file has them: in its mapping, or else in `buffer`.
  const uint8_t* stored_rows(int64_t panel, uint8_t* buffer) const;
  void read_panels(int64_t first, int count, uint8_t* out) const;
  void repack(const uint8_t* rows, uint8_t* out, size_t second_band) const;

  Tensor tensor_;
  const ProductKernels* product_;
  int panel_rows_;
  int panels_;
  size_t band_bytes_;
  bool resident_ = true;
  uint8_t* packed_ = nullptr;
};

// A program's matrices, each once.
class Weights {
 public:
  const Matrix& add(const Tensor& tensor, const Kernels& kernels);

  // Decides which tensors become resident panels; the others are repacked from the file whenever they are used.
  // Returns the RAM that they take.
  size_t fit(size_t budget);

  void load(ThreadPool& pool);

 private:
  std::map<std::string, Matrix> matrices_;
  size_t overflow_bytes_ = 0;  // of the file, for which there is no RAM
  Pages memory_;
};

}  // namespace hearth::cpu
