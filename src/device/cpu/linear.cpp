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
  }

  void run(const Context& context) override {
    const HostExecutable& values = context.values;
    const auto tokens = static_cast<int>(values.rows(op_.in).size());
    context.for_each_row(tokens, op_.in.width, [&](int row, int thread) {
      input_.write(context, thread, op_.norm, values.row(op_.in, row), {&row, 1}, tokens);
    });
    jobs_.clear();
    for (size_t i = 0; i < mains_.size(); ++i) {
      const Product& product = op_.products[i];
      jobs_.push_back({.main = &mains_[i],
                       .up = product.up.weight ? &ups_[i] : nullptr,
                       .activation = product.activation,
                       .tokens = tokens,
                       .partner = product.partner ? values.row(product.partner, 0) : nullptr,
                       .partner_stride = product.partner ? values.stride(product.partner) : 0,
                       .out = values.row(product.out, 0),
                       .out_stride = values.stride(product.out)});
    }
    multiply(context, jobs_, tokens);
  }

 private:
  const Linear& op_;
  ProductInput input_;
  std::vector<Factor> mains_, ups_;
  std::vector<ProductJob> jobs_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const Linear& op, Plan& plan) { return std::make_unique<LinearOperation>(op, plan); }

}  // namespace hearth::cpu
