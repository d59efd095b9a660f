#include "device/program.h"

namespace hearth {
namespace {

using Values = std::vector<Value>;

Values read_by(const Embed&) { return {}; }
Values read_by(const Combine& op) { return {op.base, op.first.value, op.first.gate, op.second.value, op.second.gate}; }
Values read_by(const Experts& op) { return {op.in, op.router_logits}; }
Values read_by(const Attention& op) { return {op.q, op.k, op.v}; }
Values read_by(const DeltaRule& op) { return {op.qkv, op.z, op.alpha, op.beta}; }
Values read_by(const auto& op) { return {op.in}; }
Values read_by(const Linear& op) {
  Values values{op.in};
  for (const Product& product : op.products) values.push_back(product.partner);
  return values;
}

Values written_by(const Logits&) { return {}; }
Values written_by(const auto& op) { return {op.out}; }
Values written_by(const Linear& op) {
  Values values;
  for (const Product& product : op.products) values.push_back(product.out);
  return values;
}

}  // namespace

Values inputs_of(const Op& op) {
  Values values = std::visit([](const auto& each) { return read_by(each); }, op);
  std::erase_if(values, [](Value value) { return !value; });
  return values;
}

Values outputs_of(const Op& op) {
  Values values = std::visit([](const auto& each) { return written_by(each); }, op);
  std::erase_if(values, [](Value value) { return !value; });
  return values;
}

Value leading_value(const Op& op) {
  const Values outputs = outputs_of(op);
  return outputs.empty() ? inputs_of(op).front() : outputs.front();
}

bool has_state(const Op& op) {
  return std::holds_alternative<ShortConvolution>(op) || std::holds_alternative<DeltaRule>(op) ||
         std::holds_alternative<Carry>(op);
}

}  // namespace hearth
