#include "device/device.h"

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
    tokens += count;
    outputs += span.outputs;
  }
  if (tokens > capacity.step_tokens || outputs > capacity.step_outputs) {
    fail("a step has {} tokens and {} outputs, but there is room for {} and {}", tokens, outputs, capacity.step_tokens,
         capacity.step_outputs);
  }
}

}  // namespace hearth
