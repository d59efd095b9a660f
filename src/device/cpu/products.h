#pragma once

#include <span>
#include <vector>

#include "device/cpu/operation.h"

// Matrix products across the pool, for Linear and Experts.
namespace hearth::cpu {

// A matrix with its bias, and where the records that it multiplies lie in the scratch.
struct Factor {
  const Matrix* matrix = nullptr;
  const float* bias = nullptr;
  size_t records = 0;
  size_t buffer = 0;  // in a thread's scratch, for panels that are not resident
  size_t sums = 0;    // likewise
};

// The input of some matrices, as records in each format that one of them needs: [slabs][tokens].
class ProductInput {
 public:
  ProductInput(Plan& plan, size_t most_tokens, int columns);

  Factor add(Plan& plan, const Affine& affine);

  // Writes norm(x) as each of the tokens `places`, out of `tokens`.
  void write(const Context& context, int thread, const Norm& norm, const float* x, std::span<const int> places,
             int tokens) const;

 private:
  size_t most_tokens_;
  int columns_;
  size_t normalised_, sums_;
  std::vector<std::pair<InputFormat, size_t>> formats_;
};

// For some of the input's tokens: out = activation(main x, up x or partner), or just main x.
struct ProductJob {
  const Factor* main = nullptr;
  const Factor* up = nullptr;
  Activation activation = Activation::none;
  int expert = 0;
  int first_token = 0;
  int tokens = 0;
  // Rows for all of the input's tokens.
  const float* partner = nullptr;
  size_t partner_stride = 0;
  float* out = nullptr;
  size_t out_stride = 0;
};

// `tokens` is how many the input has. Threads that have to wait afterwards prefetch the main matrices of `next`.
void multiply(const Context& context, std::span<const ProductJob> jobs, int tokens, std::span<const ProductJob> next);

}  // namespace hearth::cpu
