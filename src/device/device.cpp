#include "device/device.h"

#include <algorithm>

#include "base/error.h"

namespace hearth {

void check_step(const Step& step, const Capacity& capacity) {
  int tokens = 0, outputs = 0;
  for (const Span& span : step.spans) {
    const int count = static_cast<int>(span.tokens.size());
    if (span.sequence < 0 || span.sequence >= capacity.sequences) {
      fail("a step names sequence {}, but there is room for {}", span.sequence, capacity.sequences);
    }
    if (span.position + count > capacity.context) {
      fail("a step reaches position {}, but the context holds {}", span.position + count, capacity.context);
    }
    if ((span.guesses > 0 || span.role == Role::draft) && span.sequence >= capacity.running) {
      fail("sequence {} guesses, but only {} have room to", span.sequence, capacity.running);
    }
    if (span.guesses > capacity.guesses) {
      fail("a span has {} guesses, but there is room for {}", span.guesses, capacity.guesses);
    }
    if (span.guesses > 0 && (span.role != Role::generated || count != span.guesses + 1 || span.outputs != count)) {
      fail("a span with guesses must be generated, have one token before them, and have outputs for all");
    }
    if (span.role == Role::draft && (count != 1 || span.outputs != 1))
      fail("a draft span has one token and one output");
    tokens += count;
    outputs += span.outputs;
  }
  if (tokens > capacity.step_tokens || outputs > capacity.step_outputs) {
    fail("a step has {} tokens and {} outputs, but there is room for {} and {}", tokens, outputs, capacity.step_tokens,
         capacity.step_outputs);
  }
}

std::vector<Token> recent_after(const Span& span, int guesses) {
  std::vector<Token> recent = span.sampling->recent;
  if (guesses == 0) return recent;
  const auto first = span.tokens.end() - span.guesses;
  recent.insert(recent.end(), first, first + guesses);
  if (std::ssize(recent) > span.sampling->recent_limit) {
    recent.erase(recent.begin(), recent.end() - span.sampling->recent_limit);
  }
  return recent;
}

size_t Executable::bytes_of(Unit unit) const {
  size_t bytes = 0;
  for (const Extent& extent : extents(unit)) bytes += extent.bytes;
  return bytes;
}

void Executable::copy(Unit unit, int from, int to) {
  if (from == to) return;
  if (unit == Unit::state) {
    settle(from);
    commit(to, 0);
  }
  for (const auto& [first, bytes, stride] : extents(unit))
    move_bytes(first + to * stride, first + from * stride, bytes);
}

void Executable::save(Unit unit, int index, std::span<uint8_t> bytes) {
  if (unit == Unit::state) settle(index);
  for (const Extent& extent : extents(unit)) {
    move_bytes(bytes.data(), extent.first + index * extent.stride, extent.bytes);
    bytes = bytes.subspan(extent.bytes);
  }
  finish_moves();
}

void Executable::restore(Unit unit, int index, std::span<const uint8_t> bytes) {
  if (unit == Unit::state) commit(index, 0);
  for (const Extent& extent : extents(unit)) {
    move_bytes(extent.first + index * extent.stride, bytes.data(), extent.bytes);
    bytes = bytes.subspan(extent.bytes);
  }
  finish_moves();
}

void Executable::move_bytes(void* to, const void* from, size_t bytes) {
  std::copy_n(static_cast<const uint8_t*>(from), bytes, static_cast<uint8_t*>(to));
}

}  // namespace hearth
