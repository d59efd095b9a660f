// The cache holds floats: what a key and a value come back as once they have been stored in their types.
#include "device/reference/attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "device/cache_layout.h"
#include "device/reference/arithmetic.h"

namespace hearth::reference {
namespace {

float rounded(CacheType type, float x) {
  if (type == CacheType::f32) return x;
  return type == CacheType::bf16 ? bf16_to_float(float_to_bf16(x)) : f16_to_float(finite_f16(x));
}

void round_group(const CacheCode& code, float* x) {
  const auto [least, most] = std::ranges::minmax(std::span(x, code.group));
  GroupFit best;
  for (int trial = 0; trial < code.trials; ++trial) {
    GroupFit fit{trial_factor(code, least, most, trial)};
    for (int i = 0; i < code.group; ++i) fit.add(code, x[i]);
    if (trial == 0 || fit.merit() > best.merit()) best = fit;
  }
  const float scale = f16_to_float(best.scale(code));
  for (int i = 0; i < code.group; ++i) x[i] = scale * level_of(code, code_of(code, cell_of(x[i], best.factor)));
}

class Attender {
 public:
  Attender(const Attention& op, const HostExecutable& values, const Pages& memory)
      : op_(op),
        values_(values),
        memory_(memory),
        cache_(values.program().caches[op.cache]),
        layout_(lay_out(cache_)),
        size_(cache_.head_size) {}

  void run() const {
    for (size_t r = 0; op_.k && r < values_.rows(op_.k).size(); ++r) {
      for (int head = 0; head < cache_.heads; ++head) append(r, head);
    }
    for (size_t r = 0; op_.q && r < values_.rows(op_.q).size(); ++r) {
      const TokenRow& token = values_.rows(op_.q)[r];
      for (int head = 0; head < op_.heads; ++head) {
        const int place = op_.gated ? 2 * head : head;
        Vector query = normed(read(op_.q, r, place), op_.q_norm);
        rotate(op_.rope, token.position + op_.ahead, query.data());
        Vector out = attend(token, head, query);
        for (int i = 0; op_.gated && i < size_; ++i) out[i] *= sigmoid(values_.row(op_.q, r)[(place + 1) * size_ + i]);
        std::ranges::copy(out, values_.row(op_.out.columns(head * size_, size_), r));
      }
    }
  }

 private:
  Vector read(Value value, size_t r, int head) const {
    const float* first = values_.row(value.columns(head * size_, size_), r);
    return {first, first + size_};
  }

  // A head's key, and after it its value.
  float* cached(const Span& span, int position, int head) const {
    const int page = (cache_.window != 0 ? span.window_pages : span.pages).at(position / kPageTokens);
    if (page < 0 || page >= (cache_.window != 0 ? values_.capacity().window_pages : values_.capacity().pages)) {
      fail("a step names page {}, which is outside its pool", page);
    }
    const size_t slot = static_cast<size_t>(page) * kPageTokens + position % kPageTokens;
    return memory_.at<float>(0) + (slot * cache_.heads + head) * 2 * size_;
  }

  Vector mixed_centre(int position, int head) const {
    Vector row(layout_.width());
    const float* centre = of_head(position == 0 ? cache_.first_centre : cache_.centre, head, size_);
    if (centre == nullptr) return row;
    Vector rotated(centre, centre + size_);
    if (position != 0) rotate(op_.rope, centre_position(position), rotated.data());
    row = mixed_row(layout_, of_head(cache_.gain, head, size_), rotated.data(), centre);
    for (int i = 0; i < layout_.width(); ++i)
      row[i] = layout_.part_at(i).centred() ? rounded(CacheType::f16, row[i]) : 0;
    return row;
  }

  void append(size_t r, int head) const {
    const TokenRow& token = values_.rows(op_.k)[r];
    Vector key = normed(read(op_.k, r, head), op_.k_norm);
    rotate(op_.rope, token.position, key.data());
    const float* gain = of_head(cache_.gain, head, size_);
    Vector row = mixed_row(layout_, gain, key.data(), normed(read(op_.v, r, head), op_.v_norm).data());

    const Vector centre = mixed_centre(token.position, head);
    std::ranges::transform(row, centre, row.begin(), std::minus());
    for (int i = 0; i < layout_.width(); i += std::max(layout_.part_at(i).code.group, 1)) {
      const CachePart& part = layout_.part_at(i);
      if (part.code.quantised()) {
        round_group(part.code, &row[i]);
      } else {
        row[i] = rounded(part.type, row[i]);
      }
    }
    std::ranges::transform(row, centre, row.begin(), std::plus());

    transform_parts(layout_, row);
    float* slot = cached(*token.span, token.position, head);
    for (int i = 0; i < layout_.width(); ++i) {
      const int channel = layout_.channel_at(i);
      const float number = row[i] * layout_.mixing_factor(i);
      if (i < layout_.first_value()) {
        slot[channel] = gain != nullptr ? number / gain[channel] : number;
        continue;
      }
      slot[size_ + channel] = number;
      if (i < size_) slot[channel] = number * cache_.key_weight[channel];
    }
  }

  Vector attend(const TokenRow& token, int head, const Vector& query) const {
    const int first = cache_.window == 0 ? 0 : std::max(0, token.position + op_.ahead - cache_.window + 1);
    const int spans = (token.position + op_.ahead) / op_.temperature_span;
    const double scale = op_.scale * (1 + op_.temperature * std::log1p(spans));
    const auto slot = [&](int position) { return cached(*token.span, position, head * cache_.heads / op_.heads); };

    std::vector<double> scores;
    for (int position = first; position <= token.position; ++position) {
      scores.push_back(scale * dot(query.data(), slot(position), size_));
    }
    if (!op_.sinks.empty()) scores.push_back(op_.sinks[head]);
    const double highest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - highest);

    std::vector<double> sum(size_);
    for (int position = first; position <= token.position; ++position) {
      const float* value = slot(position) + size_;
      const double share = scores[position - first] / total;
      for (int i = 0; i < size_; ++i) sum[i] += share * value[i];
    }
    return {sum.begin(), sum.end()};
  }

  const Attention& op_;
  const HostExecutable& values_;
  const Pages& memory_;
  const KvCache& cache_;
  CacheLayout layout_;
  int size_;
};

}  // namespace

size_t page_bytes(const KvCache& cache) { return sizeof(float) * kPageTokens * cache.heads * 2 * cache.head_size; }

size_t cache_bytes(const KvCache& cache, const Capacity& capacity) {
  return page_bytes(cache) * (cache.window != 0 ? capacity.window_pages : capacity.pages);
}

void attention(const Attention& op, const HostExecutable& values, const Pages& cache) {
  Attender(op, values, cache).run();
}

}  // namespace hearth::reference
