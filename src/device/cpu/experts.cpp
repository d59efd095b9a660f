#include <cmath>
#include <numeric>
#include <utility>

#include "device/cpu/products.h"

namespace hearth::cpu {
namespace {

// A pair is a token with one of its experts. Pairs are put in the order of their experts, so that each expert's
// weights are read once, by ordinary products over consecutive pairs.
class ExpertsOperation final : public Operation {
 public:
  ExpertsOperation(const Experts& op, Plan& plan)
      : op_(op),
        most_pairs_(plan.most_rows(op.in) * op.used),
        hidden_width_(static_cast<int>(op.gate.weight.rows)),
        input_(plan, most_pairs_, op.in.width),
        hidden_input_(plan, most_pairs_, hidden_width_),
        gate_(input_.add(plan, op.gate)),
        up_(input_.add(plan, op.up)),
        down_(hidden_input_.add(plan, op.down)),
        stride_(std::max(hidden_width_, op.out.width) + 16),
        results_(plan.scratch.take<float>(most_pairs_ * stride_)),
        experts_(plan.scratch.take<int>(most_pairs_)),
        places_(plan.scratch.take<int>(most_pairs_)),
        shares_(plan.scratch.take<float>(most_pairs_)) {
    plan.following_jobs = &following_;
  }

  void run(const Context& context) override {
    const HostExecutable& values = context.values;
    const auto tokens = static_cast<int>(values.rows(op_.in).size());
    const int used = op_.used;
    const int pairs = tokens * used;
    // [tokens][used]
    int* experts = context.scratch.at<int>(experts_);
    int* places = context.scratch.at<int>(places_);
    auto* shares = context.scratch.at<float>(shares_);
    const auto result = [&](size_t place) { return context.scratch.at<float>(results_) + place * stride_; };

    context.for_each_row(tokens, 4 * op_.router_logits.width, [&](int row, int /*thread*/) {
      route(values.row(op_.router_logits, row), experts + row * used, shares + row * used);
    });
    std::vector<ProductJob> jobs = group(experts, pairs, places, result(0));
    context.for_each_row(tokens, op_.in.width, [&](int row, int thread) {
      input_.write(context, thread, op_.norm, values.row(op_.in, row), {places + row * used, places + (row + 1) * used},
                   pairs);
    });
    std::vector<ProductJob> downs = jobs;
    for (ProductJob& job : downs) {
      job.main = &down_;
      job.up = nullptr;
      job.activation = Activation::none;
    }
    multiply(context, jobs, pairs, downs);

    context.for_each_row(pairs, hidden_width_, [&](int place, int thread) {
      hidden_input_.write(context, thread, {}, result(place), {&place, 1}, pairs);
    });
    multiply(context, downs, pairs, following_);

    context.for_each_row(tokens, op_.out.width * used, [&](int row, int /*thread*/) {
      float* out = values.row(op_.out, row);
      std::fill_n(out, op_.out.width, 0.0F);
      for (int pair = row * used; pair < (row + 1) * used; ++pair) {
        context.kernels.add_scaled(out, result(places[pair]), shares[pair], 1, op_.out.width, out);
      }
    });
  }

 private:
  // The best experts in rank order, and what their outputs are multiplied by.
  void route(const float* logits, int* experts, float* shares) const {
    const int used = op_.used;
    for (int expert = 0; expert < op_.router_logits.width; ++expert) {
      int rank = std::min(expert, used);
      for (; rank > 0 && logits[expert] > logits[experts[rank - 1]]; --rank) {
        if (rank < used) experts[rank] = experts[rank - 1];
      }
      if (rank < used) experts[rank] = expert;
    }
    for (int rank = 0; rank < used; ++rank) shares[rank] = std::exp(logits[experts[rank]] - logits[experts[0]]);
    const float total = std::accumulate(shares, shares + used, 0.0F);
    for (int rank = 0; rank < used; ++rank) shares[rank] *= (op_.scale.empty() ? 1 : op_.scale[experts[rank]]) / total;
  }

  // Gives each pair its place, and returns a gate-and-up product for each expert that has any.
  std::vector<ProductJob> group(const int* experts, int pairs, int* places, float* out) const {
    std::vector<int> next(op_.router_logits.width);
    for (int pair = 0; pair < pairs; ++pair) ++next[experts[pair]];
    std::vector<ProductJob> jobs;
    for (int expert = 0, first = 0; expert < std::ssize(next); ++expert) {
      const int count = std::exchange(next[expert], first);
      if (count > 0) jobs.push_back({&gate_, &up_, op_.activation, expert, first, count, nullptr, 0, out, stride_});
      first += count;
    }
    for (int pair = 0; pair < pairs; ++pair) places[pair] = next[experts[pair]]++;
    return jobs;
  }

  const Experts& op_;
  size_t most_pairs_;
  int hidden_width_;
  ProductInput input_, hidden_input_;
  Factor gate_, up_, down_;
  size_t stride_;
  size_t results_;  // a row for each pair: first its hidden values, then its output
  size_t experts_, places_, shares_;
  std::span<const ProductJob> following_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const Experts& op, Plan& plan) {
  return std::make_unique<ExpertsOperation>(op, plan);
}

}  // namespace hearth::cpu
