#pragma once

#include <span>

#include "device/program.h"

// The formulas of device/program.h on one token's numbers. Sums are taken in double precision.
namespace hearth::reference {

using Vector = std::vector<float>;

double dot(const float* a, const float* b, size_t count);
float sigmoid(float x);
float silu(float x);
float softplus(float x);
float activate(Activation activation, float gate, float up);

Vector normed(Vector x, const Norm& norm);
void rotate(const Rope& rope, int position, float* head);

// One matrix of `affine` times each of `inputs`. Each row of weights is decoded once, and not kept.
std::vector<Vector> multiply(const Affine& affine, int matrix, const std::vector<Vector>& inputs);

// `history` holds the inputs of the taps - 1 tokens before, oldest first, and takes in `x`.
Vector convolve(const Convolution& convolution, const Vector& x, std::span<float> history);

}  // namespace hearth::reference
