#include "device/cpu/turns.h"

#include <cmath>

#include "device/cpu/kernels/attention.h"

namespace hearth::cpu {

Turns::Turns(const Rope& rope, Plan& plan) : rope_(rope), pairs_(static_cast<int>(rope.frequencies.size())) {
  const auto found = std::ranges::find_if(plan.ropes, [&](const auto& known) {
    return known.first->frequencies == rope.frequencies && known.first->adjacent == rope.adjacent &&
           known.first->magnitude == rope.magnitude;
  });
  offset_ = found != plan.ropes.end()
                ? found->second
                : plan.ropes.emplace_back(&rope, plan.tables.take<float>(plan.capacity.step_tokens * stride())).second;
}

void Turns::update(const Context& context, std::span<const TokenRow> rows, int ahead) const {
  // Each row ends with the position that it was made for, plus one.
  const auto label = [&](size_t row) { return reinterpret_cast<int*>(of(context, row) + 4 * pairs_); };
  size_t fresh = 0;
  while (fresh < rows.size() && *label(fresh) == rows[fresh].position + ahead + 1) ++fresh;
  if (fresh == rows.size() || pairs_ == 0) return;
  context.for_each_row(rows.size(), 32 * pairs_, [&](int row, int /*thread*/) {
    fill(rows[row].position + ahead, of(context, row));
    *label(row) = rows[row].position + ahead + 1;
  });
}

void Turns::rotate(const Context& context, int row, float* head) const {
  context.kernels.attention->rotate(of(context, row), pairs_, rope_.adjacent, head);
}

void Turns::rotate_to(const Context& context, int position, float* head) const {
  std::array<float, 2 * kLargestHead> turns{};
  fill(position, turns.data());
  context.kernels.attention->rotate(turns.data(), pairs_, rope_.adjacent, head);
}

void Turns::fill(int position, float* cosines) const {
  float* sines = cosines + 2 * pairs_;
  for (int pair = 0; pair < pairs_; ++pair) {
    const float angle = static_cast<float>(position) * rope_.frequencies[pair];
    const int first = rope_.adjacent ? 2 * pair : pair;
    const int second = rope_.adjacent ? first + 1 : first + pairs_;
    cosines[first] = cosines[second] = std::cos(angle) * rope_.magnitude;
    sines[second] = std::sin(angle) * rope_.magnitude;
    sines[first] = -sines[second];
  }
}

}  // namespace hearth::cpu
