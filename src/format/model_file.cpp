#include "format/model_file.h"

#include <charconv>

namespace hearth {

void ModelFile::add(Tensor tensor) {
  std::string name = tensor.name;
  tensors.insert_or_assign(std::move(name), std::move(tensor));
}

Tensor ModelFile::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? Tensor{} : found->second;
}

void ModelFile::rename(std::string_view from, std::string_view to) {
  if (auto node = tensors.extract(std::string(from))) {
    node.mapped().name = to;
    add(std::move(node.mapped()));
  }
}

size_t ModelFile::tensor_bytes() const {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes();
  return bytes;
}

int64_t ModelFile::parameter_count() const {
  int64_t count = 0;
  for (const auto& [name, tensor] : tensors) count += tensor.columns * tensor.rows * tensor.matrices;
  return count;
}

NameParts name_parts(std::string_view tensor_name) {
  constexpr std::string_view kPrefix = "blk.";
  const size_t dot = tensor_name.find('.', kPrefix.size());
  if (!tensor_name.starts_with(kPrefix) || dot == std::string_view::npos) return {-1, tensor_name};
  int layer = -1;
  std::from_chars(&tensor_name[kPrefix.size()], &tensor_name[dot], layer);
  return {layer, tensor_name.substr(dot + 1)};
}

}  // namespace hearth
