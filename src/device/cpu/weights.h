#pragma once

#include <map>
#include <string>

#include "base/pages.h"
#include "base/portable.h"
#include "base/thread_pool.h"
#include "device/cpu/kernels/kernels.h"

namespace hearth::cpu {

// A tensor as panels, matrix after matrix. A matrix's last panel is filled up with rows of zeros.
class Matrix {
 public:
  Matrix(Tensor tensor, const Kernels& kernels);

  const Tensor& tensor() const { return tensor_; }
  const ProductKernels& product() const { return *product_; }
  int columns() const { return static_cast<int>(tensor_.columns); }
  int rows() const { return static_cast<int>(tensor_.rows); }
  int panels() const { return ceil_div(rows(), panel_rows_); }  // in each matrix
  size_t panel_bytes() const { return tensor_.columns * product_->slab_bytes / kSlab; }
  size_t packed_bytes() const { return round_up<size_t>(tensor_.matrices * panels() * panel_bytes(), 64); }

  // A panel, counted through all matrices. Unless the tensor is resident, it is made in `buffer`.
  const uint8_t* panel(int64_t index, uint8_t* buffer) const;
  size_t buffer_bytes() const { return round_up<size_t>(panel_bytes(), 64) + panel_rows_ * tensor_.row_bytes(); }

 private:
  friend class Weights;

  void repack(int64_t first_panel, int count, const uint8_t* mapped, uint8_t* stored, uint8_t* out) const;

  Tensor tensor_;
  const ProductKernels* product_;
  int panel_rows_;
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
