#include "device/program.h"

#include <algorithm>
#include <numeric>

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
Values read_by(const Gather& op) {
  Values values;
  for (const Gather::Part& part : op.parts) values.push_back(part.in);
  return values;
}

Values written_by(const Logits&) { return {}; }
Values written_by(const auto& op) { return {op.out}; }
Values written_by(const Linear& op) {
  Values values;
  for (const Product& product : op.products) values.push_back(product.out);
  return values;
}
Values written_by(const Gather& op) {
  Values values;
  for (const Gather::Part& part : op.parts) values.push_back(part.out);
  return values;
}

}  // namespace

int Gather::Part::columns_before(size_t rank) const {
  return std::reduce(widths.begin(), widths.begin() + static_cast<ptrdiff_t>(rank));
}

std::vector<size_t> Gather::bytes_by_rank(size_t rows) const {
  std::vector<size_t> bytes(parts[0].widths.size());
  for (const Part& part : parts) {
    for (size_t rank = 0; rank < bytes.size(); ++rank) bytes[rank] += sizeof(float) * rows * part.widths[rank];
  }
  return bytes;
}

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

std::vector<MatrixUse> matrices_of(const Op& op) {
  std::vector<MatrixUse> uses;
  if (const auto* linear = std::get_if<Linear>(&op)) {
    for (const Product& product : linear->products) {
      uses.push_back({&product.main.weight, 1});
      if (product.up.weight) uses.push_back({&product.up.weight, 1});
    }
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    for (const Affine* each : {&experts->gate, &experts->up, &experts->down})
      uses.push_back({&each->weight, experts->used});
  }
  return uses;
}

// From the end, where they are.
bool has_logits(const Stage& stage) {
  return std::any_of(stage.ops.rbegin(), stage.ops.rend(),
                     [](const Op& op) { return std::holds_alternative<Logits>(op); });
}

bool has_state(const Op& op) {
  return std::holds_alternative<ShortConvolution>(op) || std::holds_alternative<DeltaRule>(op) ||
         std::holds_alternative<Carry>(op);
}

}  // namespace hearth
