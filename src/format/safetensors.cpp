#include "format/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/json_file.h"
#include "format/stand_in.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLongestHeader = 100'000'000;  // the format's own limit
constexpr uint64_t kMostElements = uint64_t{1} << 40;

// 0 for a dtype that is unknown or narrower than a byte.
size_t element_bytes(std::string_view dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 1;
  if (dtype.ends_with("16")) return 2;
  if (dtype.ends_with("32")) return 4;
  return dtype.ends_with("64") ? 8 : 0;
}

bool is_list_of_sizes(const nlohmann::json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_array() &&
         std::ranges::all_of(entry[key], [](const auto& item) { return item.is_number_unsigned(); });
}

// The offset is counted from the end of the header.
SafeTensor parse_entry(const std::string& name, const nlohmann::json& entry, std::string_view source) {
  check_name(name, source);
  if (!is_list_of_sizes(entry, "shape") || !is_list_of_sizes(entry, "data_offsets") ||
      entry["data_offsets"].size() != 2 || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    fail("{} is damaged: tensor {} lacks a dtype, a shape or offsets", source, name);
  }
  SafeTensor tensor{.name = name, .dtype = entry["dtype"], .offset = entry["data_offsets"][0]};
  check_name(tensor.dtype, source);
  uint64_t elements = 1;
  bool empty = false;
  for (const uint64_t extent : entry["shape"]) {
    if (extent > kMostElements / elements) fail("{} is damaged: tensor {} is impossibly large", source, name);
    elements *= std::max<uint64_t>(extent, 1);
    empty |= extent == 0;
    tensor.shape.push_back(static_cast<int64_t>(extent));
  }
  const uint64_t end = entry["data_offsets"][1];
  tensor.bytes = end - tensor.offset;
  const size_t width = element_bytes(tensor.dtype);
  if (end < tensor.offset || end > uint64_t{1} << 60 ||
      (width != 0 && tensor.bytes != (empty ? 0 : elements * width))) {
    fail("{} is damaged: the offsets of tensor {} do not match its shape", source, name);
  }
  return tensor;
}

SafeTensors read_one(const fs::path& path, ReadMode mode) {
  const auto file = std::make_shared<const File>(path, mode);
  SafeTensors tensors = parse_safetensors(file->text(), path.string());
  for (auto& [name, tensor] : tensors) tensor.file = file;
  return tensors;
}

}  // namespace

Tensor SafeTensor::tensor() const {
  const auto types = weight_types();
  const auto info = std::ranges::find(types, dtype, &WeightInfo::name);
  if (info == types.end() || info->block_weights != 1) {
    fail("tensor {} is stored as {}; use a checkpoint in BF16, F16 or F32, or a GGUF file", name, dtype);
  }
  if (bytes == 0) fail("tensor {} is empty", name);
  Tensor result{.name = name, .type = info->type, .columns = shape.empty() ? 1 : shape.back()};
  if (shape.size() > 1) result.rows = shape[shape.size() - 2];
  for (size_t i = 0; i + 2 < shape.size(); ++i) result.matrices *= shape[i];
  return tensor_in_file(std::move(result), file, offset);
}

void SafeTensor::read(size_t first_byte, size_t count, uint8_t* out) const {
  if (first_byte > bytes || count > bytes - first_byte) fail("tensor {} is smaller than the model's shape needs", name);
  file->read(offset + first_byte, count, out);
}

SafeTensors parse_safetensors(std::string_view content, std::string_view source) {
  uint64_t length = 0;
  if (content.size() <= sizeof length || content[sizeof length] != '{') {
    reject_stand_in(content, source);
    fail("{} is not a safetensors file", source);
  }
  std::memcpy(&length, content.data(), sizeof length);
  if (length > kLongestHeader) fail("{} is damaged: it claims a header of {} bytes", source, length);
  const size_t start = sizeof length + length;
  if (start > content.size()) fail("{} is cut short: it ends within its header; download it again", source);

  const nlohmann::json header =
      parse_json(content.substr(sizeof length, length), "the header of " + std::string(source));
  SafeTensors tensors;
  size_t end = start;
  size_t claimed = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    SafeTensor tensor = parse_entry(name, entry, source);
    tensor.offset += start;
    end = std::max(end, tensor.offset + tensor.bytes);
    claimed += tensor.bytes;
    tensors.emplace(name, std::move(tensor));
  }
  if (end > content.size())
    fail("{} is cut short: it has {} of {} bytes; download it again", source, content.size(), end);
  if (claimed > end - start) fail("{} is damaged: its tensors overlap", source);
  return tensors;
}

std::set<std::string> shard_names(const fs::path& index_path) {
  const nlohmann::json index = read_json(index_path);
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    fail("{} has no weight_map", index_path.string());
  std::set<std::string> shards;
  for (const nlohmann::json& shard : index["weight_map"]) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    check_name(name, index_path.string());
    if (name.find('/') != std::string::npos)
      fail("{} names {}, which is outside its folder", index_path.string(), name);
    shards.insert(name);
  }
  return shards;
}

SafeTensors read_safetensors(const fs::path& path, ReadMode mode) {
  if (!fs::is_directory(path)) return read_one(path, mode);
  if (fs::exists(path / kSafetensorsName)) return read_one(path / kSafetensorsName, mode);
  if (!fs::exists(path / kSafetensorsIndexName)) {
    fail("{} has neither {} nor {}", path.string(), kSafetensorsName, kSafetensorsIndexName);
  }
  SafeTensors tensors;
  for (const std::string& shard : shard_names(path / kSafetensorsIndexName)) {
    SafeTensors part = read_one(path / shard, mode);
    tensors.merge(part);
    if (!part.empty()) fail("two shards in {} hold tensor {}", path.string(), part.begin()->first);
  }
  return tensors;
}

}  // namespace hearth
