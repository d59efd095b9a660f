#include "model/key_balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/step.h"

namespace hearth {
namespace {

constexpr double kLargestGain = 256;

// How a channel rotates.
struct Turning {
  int partner = 0;
  float magnitude = 1;
  float kept = 1;  // the share of a constant that is left in its mean over a page
};

Turning turning_of(const KvCache& cache, const Rope& rope, int channel) {
  const auto pairs = static_cast<int>(rope.frequencies.size());
  if (channel >= 2 * pairs || is_stored_once(cache, channel)) return {channel};
  const float angle = rope.frequencies[rope.adjacent ? channel / 2 : channel % pairs] * kPageTokens / 2;
  return {rope.adjacent ? channel ^ 1 : (channel + pairs) % (2 * pairs), rope.magnitude,
          angle > 1e-3F ? std::sin(angle) / angle : 1};
}

// A channel that was silent in the sample counts as merely quiet.
void raise_floor(std::vector<double>& squares) {
  const double floor = 1e-7 * std::reduce(squares.begin(), squares.end()) / static_cast<double>(squares.size()) + 1e-30;
  for (double& square : squares) square = std::isfinite(floor) ? std::max(square, floor) : 1;
}

}  // namespace

bool is_stored_once(const KvCache& cache, int channel) {
  return !cache.key_weight.empty() && channel % (cache.head_size / 2) >= cache.turning_pairs;
}

void balance_keys(KvCache& cache, const Rope& rope, const KeyMoments& moments) {
  const int size = cache.head_size;
  cache.centre = cache.first_centre = cache.gain = std::vector<float>(moments.mean.size());
  for (size_t head = 0; head < moments.mean.size(); head += size) {
    std::vector<double> keys(size), queries(size);  // mean squares after centring, summed over a pair
    for (int i = 0; i < size; ++i) {
      const Turning turning = turning_of(cache, rope, i);
      const float centre = cache.centre[head + i] = moments.mean[head + i] * turning.kept;
      cache.first_centre[head + i] = moments.first[head + i] * turning.magnitude;
      for (const int channel : {i, turning.partner}) {
        keys[channel] += moments.key_squares[head + i] - static_cast<double>(centre) * centre;
        queries[channel] += moments.query_squares[head + i];
      }
    }
    raise_floor(keys);
    raise_floor(queries);
    const auto log_gain = [&](int i) { return std::log(queries[i] / keys[i]) / 4; };
    double usual = 0;
    for (int i = 0; i < size; ++i) usual += log_gain(i) / size;
    for (int i = 0; i < size; ++i) {
      cache.gain[head + i] =
          static_cast<float>(std::clamp(std::exp(log_gain(i) - usual), 1 / kLargestGain, kLargestGain));
    }
  }
}

}  // namespace hearth
