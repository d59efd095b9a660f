#pragma once

#include <map>
#include <string>

#include "base/pages.h"
#include "base/portable.h"
#include "base/thread_pool.h"
#include "device/cpu/kernels/kernels.h"
#include "format/tensor.h"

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
  // Whether its bands hold a grid format's indices, which must be looked up at each use.
  bool indexed() const { return indexed_; }
  bool resident() const { return resident_; }
  size_t bytes_of(int columns) const { return bytes_of(columns, indexed_); }  // in a band
  size_t band_bytes() const { return bytes_of(columns()); }

  // A panel, counted through all matrices. Unless the tensor is resident, it is made in `buffer`.
  Panel panel(int64_t index, uint8_t* buffer) const {
    if (resident_) return {packed_ + index * band_bytes(), second_band_};
    repack(stored_rows(index, buffer + 2 * band_bytes()), buffer, band_bytes());
    return {buffer, static_cast<ptrdiff_t>(band_bytes())};
  }
  size_t buffer_bytes() const { return 2 * band_bytes() + stored_panel_bytes(); }

 private:
  friend class Weights;

  size_t bytes_of(int64_t columns, bool indexed) const {
    return columns * (indexed ? product_->indexed_slab_bytes : product_->slab_bytes) / kSlab;
  }
  size_t packed_bytes(bool indexed) const {
    return 2 * round_up<size_t>(tensor_.matrices * panels() * bytes_of(columns(), indexed), 64);
  }
  size_t stored_panel_bytes() const { return panel_rows_ * tensor_.row_bytes(); }
  int64_t first_row(int64_t panel) const { return panel / panels_ * tensor_.rows + panel % panels_ * panel_rows_; }
  // A panel's rows as the file has them: in its mapping, or else in `buffer`.
  const uint8_t* stored_rows(int64_t panel, uint8_t* buffer) const;
  void read_panels(int64_t first, int count, uint8_t* out) const;
  void repack(const uint8_t* rows, uint8_t* out, size_t second_band) const;
  void load_panel(int64_t panel, const uint8_t* rows, uint8_t* buffer) const;

  Tensor tensor_;
  const ProductKernels* product_;
  int panel_rows_;
  int panels_;
  bool indexed_;
  bool resident_ = true;
  uint8_t* packed_ = nullptr;
  ptrdiff_t second_band_ = 0;
};

// A program's matrices, each once.
class Weights {
 public:
  const Matrix& add(const Tensor& tensor, const Kernels& kernels);

  // Decides which tensors become resident panels; the others are repacked from the file whenever they are used.
  // Also decides which grid formats are looked up once, as they are loaded. Returns the RAM that they take.
  size_t fit(size_t budget, int threads);

  void load(ThreadPool& pool);

 private:
  std::map<std::string, Matrix> matrices_;
  size_t overflow_bytes_ = 0;  // of the file, for which there is no RAM
  Pages memory_;
};

}  // namespace hearth::cpu
