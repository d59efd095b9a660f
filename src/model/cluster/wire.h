#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "device/step.h"
#include "model/placement.h"

// Values as bytes, between processes of one build.
namespace hearth::wire {

using Bytes = std::vector<uint8_t>;

// Naming every field makes a new one a compile error here.
void for_each_field(auto& whole, const auto& visit) {
  using T = std::remove_cvref_t<decltype(whole)>;
  if constexpr (std::is_same_v<T, Sampling>) {
    auto& [seed, temperature, top_k, top_p, min_p, repeat, presence, frequency, recent, limit, biases] = whole;
    visit(seed, temperature, top_k, top_p, min_p, repeat, presence, frequency, recent, limit, biases);
  } else if constexpr (std::is_same_v<T, Span>) {
    auto& [sequence, position, role, tokens, pages, windows, outputs, logits, sampling, guesses, depth] = whole;
    visit(sequence, position, role, tokens, pages, windows, outputs, logits, sampling, guesses, depth);
  } else if constexpr (std::is_same_v<T, Step>) {
    auto& [spans, whole_vocabulary] = whole;
    visit(spans, whole_vocabulary);
  } else if constexpr (std::is_same_v<T, SpanResult>) {
    auto& [picked, picks, logits] = whole;
    visit(picked, picks, logits);
  } else {
    static_assert(std::is_same_v<T, Placement>);
    auto& [layers, host_experts, embeddings, streaming, shares, by_tensor, pins] = whole;
    visit(layers, host_experts, embeddings, streaming, shares, by_tensor, pins);
  }
}

template <class T>
void write(Bytes& out, const T& value) {
  const auto append = [&](const auto* first, size_t count) {
    out.insert(out.end(), reinterpret_cast<const uint8_t*>(first), reinterpret_cast<const uint8_t*>(first + count));
  };
  if constexpr (requires { value.data(); }) {
    write(out, value.size());
    if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
      append(value.data(), value.size());
    } else {
      for (const auto& item : value) write(out, item);
    }
  } else if constexpr (requires { value.has_value(); }) {
    write(out, value.has_value());
    if (value) write(out, *value);
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    append(&value, 1);
  } else {
    for_each_field(value, [&](const auto&... fields) { (write(out, fields), ...); });
  }
}

Bytes pack(const auto&... values) {
  Bytes bytes;
  (write(bytes, values), ...);
  return bytes;
}

class Reader {
 public:
  explicit Reader(Bytes bytes) : bytes_(std::move(bytes)) {}

  template <class T>
  void read(T& value) {
    if constexpr (requires { value.data(); }) {
      value.resize(std::min(get<size_t>(), bytes_.size()));
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        take(value.data(), value.size());
      } else {
        for (auto& item : value) read(item);
      }
    } else if constexpr (requires { value.has_value(); }) {
      if (get<bool>()) read(value.emplace());
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      take(&value, 1);
    } else {
      for_each_field(value, [&](auto&... fields) { (read(fields), ...); });
    }
  }

  template <class T>
  T get() {
    T value{};
    read(value);
    return value;
  }

 private:
  template <class T>
  void take(T* first, size_t count) {
    if (count * sizeof(T) > bytes_.size() - at_) fail("a message from another rank is cut short");
    std::copy_n(bytes_.data() + at_, count * sizeof(T), reinterpret_cast<uint8_t*>(first));
    at_ += count * sizeof(T);
  }

  Bytes bytes_;
  size_t at_ = 0;
};

}  // namespace hearth::wire

namespace hearth {

// Tells apart the models that different settings make of one file.
inline wire::Bytes outline_of(const Model& model) {
  wire::Bytes outline = wire::pack(model.op_layers, model.program.values.size(), model.facts.window);
  for (const KvCache& cache : model.program.caches)
    outline.insert(outline.end(), {static_cast<uint8_t>(cache.key_type), static_cast<uint8_t>(cache.value_type)});
  return outline;
}

}  // namespace hearth
