#include "device/reference/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace hearth::reference {

double dot(const float* a, const float* b, size_t count) {
  std::array<double, 4> sums{};  // one sum alone would wait for each addition
  size_t i = 0;
  for (; i + sums.size() <= count; i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += static_cast<double>(a[i + lane]) * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(a[i]) * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float silu(float x) { return x * sigmoid(x); }
float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

float activate(Activation activation, float gate, float up) {
  switch (activation) {
    case Activation::silu:
      return silu(gate) * up;
    case Activation::gelu: {
      const float inner = std::sqrt(2 / std::numbers::pi_v<float>) * (gate + 0.044715F * gate * gate * gate);
      return 0.5F * gate * (1 + std::tanh(inner)) * up;
    }
    case Activation::clamped_silu: {
      const float clamped = std::min(gate, 7.0F);
      return clamped * sigmoid(1.702F * clamped) * (std::clamp(up, -7.0F, 7.0F) + 1);
    }
    case Activation::none:
      break;
  }
  return gate;
}

Vector normed(Vector x, const Norm& norm) {
  if (!norm) return x;
  for (size_t start = 0; start < x.size(); start += norm.width) {
    float* run = &x[start];
    const double scale = 1 / std::sqrt(dot(run, run, norm.width) / norm.width + norm.epsilon);
    for (int i = 0; i < norm.width; ++i) {
      run[i] = static_cast<float>(run[i] * scale * (norm.weight.empty() ? 1 : norm.weight[i]));
    }
  }
  return x;
}

void rotate(const Rope& rope, int position, float* head) {
  const size_t pairs = rope.frequencies.size();
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float angle = static_cast<float>(position) * rope.frequencies[pair];
    const float cosine = std::cos(angle) * rope.magnitude;
    const float sine = std::sin(angle) * rope.magnitude;
    float& a = head[rope.adjacent ? 2 * pair : pair];
    float& b = head[rope.adjacent ? 2 * pair + 1 : pair + pairs];
    const float turned = a * cosine - b * sine;
    b = a * sine + b * cosine;
    a = turned;
  }
}

std::vector<Vector> multiply(const Affine& affine, int matrix, const std::vector<Vector>& inputs) {
  const Tensor& weight = affine.weight;
  std::vector<Vector> outputs(inputs.size(), Vector(weight.rows));
  std::vector<uint8_t> stored(weight.row_bytes());
  Vector decoded(weight.columns);
  for (int64_t row = 0; row < weight.rows; ++row) {
    const int64_t place = matrix * weight.rows + row;
    weight.read_rows(place, 1, stored.data());
    decode_weights(weight.type, stored.data(), weight.columns, decoded.data());
    const float bias = affine.bias.empty() ? 0 : affine.bias[place];
    for (size_t i = 0; i < inputs.size(); ++i) {
      outputs[i][row] = static_cast<float>(dot(decoded.data(), inputs[i].data(), decoded.size()) + bias);
    }
  }
  return outputs;
}

Vector convolve(const Convolution& convolution, const Vector& x, std::span<float> history) {
  const size_t channels = x.size();
  Vector inputs(history.begin(), history.end());  // [taps][channels]
  inputs.insert(inputs.end(), x.begin(), x.end());
  Vector out(channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    for (int tap = 0; tap < convolution.taps; ++tap) {
      out[channel] += convolution.weight[channel * convolution.taps + tap] * inputs[tap * channels + channel];
    }
  }
  std::ranges::copy(std::span(inputs).subspan(channels), history.begin());
  return out;
}

}  // namespace hearth::reference
