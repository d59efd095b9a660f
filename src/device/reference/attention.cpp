#include "device/reference/attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/half.h"
#include "device/reference/arithmetic.h"

namespace hearth::reference {
namespace {

struct Attender {
  Vector read(Value value, size_t index) const {
    return {values.row(value, index), values.row(value, index) + value.width};
  }
  void write(Value value, size_t index, const Vector& numbers) const {
    std::ranges::copy(numbers, values.row(value, index));
  }

  // A head's key, and after it its value.
  uint16_t* cached(int cache_id, const Span& span, int position, int head) const {
    const KvCache& cache = values.program().caches[cache_id];
    const int page = (cache.window != 0 ? span.window_pages : span.pages).at(position / kPageTokens);
    if (page < 0 || page >= (cache.window != 0 ? values.capacity().window_pages : values.capacity().pages)) {
      fail("a step names page {}, which is outside its pool", page);
    }
    const size_t slot = static_cast<size_t>(page) * kPageTokens + position % kPageTokens;
    return memory.at<uint16_t>(0) + (slot * cache.heads + head) * 2 * cache.head_size;
  }

  void append(const Attention& op, size_t r) const {
    const KvCache& cache = values.program().caches[op.cache];
    const TokenRow& token = values.rows(op.k)[r];
    for (int head = 0; head < cache.heads; ++head) {
      Vector key = normed(read(op.k.columns(head * cache.head_size, cache.head_size), r), op.k_norm);
      const Vector value = normed(read(op.v.columns(head * cache.head_size, cache.head_size), r), op.v_norm);
      rotate(op.rope, token.position, key.data());
      uint16_t* slot = cached(op.cache, *token.span, token.position, head);
      std::ranges::transform(value, std::ranges::transform(key, slot, float_to_f16).out, float_to_f16);
    }
  }

  Vector attend(const Attention& op, const TokenRow& token, int head, const Vector& query) const {
    const KvCache& cache = values.program().caches[op.cache];
    const int size = cache.head_size;
    const int first = cache.window == 0 ? 0 : std::max(0, token.position - cache.window + 1);
    const int spans = token.position / op.temperature_span;
    const double scale = op.scale * (1 + op.temperature * std::log1p(spans));
    const auto slot = [&](int position) {
      return cached(op.cache, *token.span, position, head * cache.heads / op.heads);
    };

    std::vector<double> scores;
    Vector key(size);
    for (int position = first; position <= token.position; ++position) {
      std::ranges::transform(std::span(slot(position), size), key.begin(), f16_to_float);
      scores.push_back(scale * dot(query.data(), key.data(), size));
    }
    if (!op.sinks.empty()) scores.push_back(op.sinks[head]);
    const double highest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - highest);

    std::vector<double> sum(size);
    for (int position = first; position <= token.position; ++position) {
      const uint16_t* value = slot(position) + size;
      const double share = scores[position - first] / total;
      for (int i = 0; i < size; ++i) sum[i] += share * f16_to_float(value[i]);
    }
    return {sum.begin(), sum.end()};
  }

  void run(const Attention& op) const {
    const int size = values.program().caches[op.cache].head_size;
    for (size_t r = 0; op.k && r < values.rows(op.k).size(); ++r) append(op, r);
    for (size_t r = 0; r < values.rows(op.q).size(); ++r) {
      const TokenRow& token = values.rows(op.q)[r];
      for (int head = 0; head < op.heads; ++head) {
        const Value q = op.q.columns(head * size * (op.gated ? 2 : 1), size);
        Vector query = normed(read(q, r), op.q_norm);
        rotate(op.rope, token.position, query.data());
        Vector out = attend(op, token, head, query);
        for (int i = 0; op.gated && i < size; ++i) out[i] *= sigmoid(values.row(q, r)[size + i]);
        write(op.out.columns(head * size, size), r, out);
      }
    }
  }

  const HostExecutable& values;
  const Pages& memory;
};

}  // namespace

// [slot][head][key, value][head_size], as f16
size_t page_bytes(const KvCache& cache) { return sizeof(uint16_t) * kPageTokens * cache.heads * 2 * cache.head_size; }

size_t cache_bytes(const KvCache& cache, const Capacity& capacity) {
  return page_bytes(cache) * (cache.window != 0 ? capacity.window_pages : capacity.pages);
}

void attention(const Attention& op, const HostExecutable& values, const Pages& cache) {
  Attender{values, cache}.run(op);
}

}  // namespace hearth::reference
