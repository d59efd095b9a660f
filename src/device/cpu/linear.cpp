#include "device/cpu/products.h"

namespace hearth::cpu {
namespace {

class LinearOperation final : public Operation {
 public:
  LinearOperation(const Linear& op, Plan& plan) : op_(op), input_(plan, plan.most_rows(op.in), op.in.width) {
    for (const Product& product : op.products) {
      mains_.push_back(input_.add(plan, product.main));
      ups_.push_back(product.up.weight ? input_.add(plan, product.up) : Factor{});
    }
    for (size_t i = 0; i < mains_.size(); ++i) {
      jobs_.push_back({&mains_[i], ups_[i].matrix != nullptr ? &ups_[i] : nullptr, op.products[i].activation});
    }
    if (plan.following_jobs != nullptr) *plan.following_jobs = jobs_;
    plan.following_jobs = &following_;
  }

  void run(const Context& context) override {
    const HostExecutable& values = context.values;
    const auto tokens = static_cast<int>(values.rows(op_.in).size());
    context.for_each_row(tokens, op_.in.width, [&](int row, int thread) {
      input_.write(context, thread, op_.norm, values.row(op_.in, row), {&row, 1}, tokens);
    });
    for (size_t i = 0; i < jobs_.size(); ++i) {
      const Product& product = op_.products[i];
      ProductJob& job = jobs_[i];
      job.tokens = tokens;
      job.out = values.row(product.out, 0);
      job.out_stride = values.stride(product.out);
      if (!product.partner) continue;
      job.partner = values.row(product.partner, 0);
      job.partner_stride = values.stride(product.partner);
    }
    multiply(context, jobs_, tokens, following_);
  }

 private:
  const Linear& op_;
  ProductInput input_;
  std::vector<Factor> mains_, ups_;
  std::vector<ProductJob> jobs_;
  std::span<const ProductJob> following_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const Linear& op, Plan& plan) { return std::make_unique<LinearOperation>(op, plan); }

}  // namespace hearth::cpu
