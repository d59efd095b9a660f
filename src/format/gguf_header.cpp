#include "format/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/portable.h"
#include "format/stand_in.h"

namespace hearth {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMostKeys = 1 << 16;
constexpr uint64_t kMostValues = 1 << 24;  // in all arrays; the largest vocabularies need about a million
constexpr uint64_t kMostTensors = 1 << 18;
constexpr uint32_t kMostDimensions = 8;
constexpr uint64_t kMostWeights = uint64_t{1} << 40;  // in one tensor
constexpr uint32_t kOllamaMxfp4 = 4;                  // a number that GGUF itself has never used

std::string foreign_type_name(uint32_t number) {
  static const std::map<uint32_t, const char*> kNames = {
      {9, "Q8_1"},      {15, "Q8_K"},     {24, "I8"},       {25, "I16"},   {26, "I32"},   {27, "I64"},  {28, "F64"},
      {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"}};
  const auto found = kNames.find(number);
  return found != kNames.end() ? found->second : "number " + std::to_string(number);
}

struct HeaderGoesOn : std::exception {};

class HeaderParser {
 public:
  HeaderParser(std::string_view content, size_t file_size, std::string_view source, std::shared_ptr<const void> owner)
      : content_(content), rest_(content), file_size_(file_size), source_(source), owner_(std::move(owner)) {}

  GgufHeader parse() {
    read_version();
    const uint64_t tensor_count = read_count("tensors", kMostTensors);
    const uint64_t key_count = read_count("keys", kMostKeys);
    GgufHeader header;
    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string_view key = read_name();
      if (header.metadata.has(key)) fail("{} is damaged: it has the key {} twice", source_, key);
      header.metadata.set(key, read_value(key));
    }
    for (uint64_t i = 0; i < tensor_count; ++i) {
      GgufHeader::Entry entry = read_tensor(header);
      if (entry.shape.bytes() != 0) header.tensors.push_back(std::move(entry));
    }
    place_tensors(header);
    return header;
  }

 private:
  void need(uint64_t bytes) const {
    if (bytes <= rest_.size()) return;
    if (bytes - rest_.size() <= file_size_ - content_.size()) throw HeaderGoesOn();
    fail("{} is cut short: it ends within its header; download it again", source_);
  }

  std::string_view take(uint64_t bytes) {
    need(bytes);
    const std::string_view taken(rest_.data(), bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  uint64_t read_count(const char* things, uint64_t limit) {
    const auto count = read<uint64_t>();
    if (count > limit) fail("{} is damaged: it claims {} {}, and the limit is {}", source_, count, things, limit);
    return count;
  }

  std::string_view read_text() { return take(read<uint64_t>()); }

  std::string_view read_name() {
    const std::string_view name = read_text();
    check_name(name, source_);
    return name;
  }

  void read_version() {
    if (content_.empty() || !kGgufMagic.starts_with(content_.substr(0, kGgufMagic.size()))) {
      reject_stand_in(content_, source_);
      if (content_.find("{\"") == 8) fail("{} is a safetensors file; name its folder, which has config.json", source_);
      fail("{} is not a GGUF file", source_);
    }
    take(kGgufMagic.size());
    const auto version = read<uint32_t>();
    if (version != 0 && version % (1 << 24) == 0) fail("{} is a GGUF file for big-endian machines", source_);
    if (version != 2 && version != 3) fail("{} is GGUF version {}; versions 2 and 3 are supported", source_, version);
  }

  ValueType read_value_type(std::string_view key) {
    const auto number = read<uint32_t>();
    if (number > static_cast<uint32_t>(ValueType::f64))
      fail("{} is damaged: {} has the unknown type {}", source_, key, number);
    return static_cast<ValueType>(number);
  }

  MetadataValue read_value(std::string_view key) {
    MetadataValue value{.type = read_value_type(key)};
    uint64_t count = 1;
    if (value.type == ValueType::array) {
      value.is_array = true;
      value.type = read_value_type(key);
      if (value.type == ValueType::array) fail("{} has an array of arrays, {}, which is not supported", source_, key);
      count = read_count("array elements", values_left_);
      values_left_ -= count;
    }
    if (value.type == ValueType::string) {
      need(count * sizeof(uint64_t));
      value.text_owner = owner_;
      value.texts.reserve(count);
      for (uint64_t i = 0; i < count; ++i) value.texts.push_back(read_text());
    }
    visit_number_type(value.type, [&]<class T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        read_numbers<T>(count, value.numbers);
      } else {
        read_numbers<T>(count, value.integers);
      }
    });
    return value;
  }

  template <class Stored, class Held>
  void read_numbers(uint64_t count, std::vector<Held>& out) {
    need(count * sizeof(Stored));
    out.resize(count);
    for (Held& number : out) number = static_cast<Held>(read<Stored>());
  }

  GgufHeader::Entry read_tensor(GgufHeader& header) {
    Tensor tensor{.name = std::string(read_name()), .columns = 1};
    const auto dimensions = read<uint32_t>();
    if (dimensions > kMostDimensions)
      fail("{} is damaged: tensor {} has {} dimensions", source_, tensor.name, dimensions);
    uint64_t weights = 1;
    for (uint32_t i = 0; i < dimensions; ++i) {
      const auto extent = read<uint64_t>();
      if (extent > kMostWeights / weights) fail("{} is damaged: tensor {} is impossibly large", source_, tensor.name);
      weights *= std::max<uint64_t>(extent, 1);
      (i == 0 ? tensor.columns : i == 1 ? tensor.rows : tensor.matrices) *= static_cast<int64_t>(extent);
    }
    auto number = read<uint32_t>();
    if (number == kOllamaMxfp4) {
      number = static_cast<uint32_t>(WeightType::MXFP4);
      header.neighbours_packed.insert(tensor.name);
    }
    const auto types = weight_types();
    const auto info =
        std::ranges::find(types, number, [](const WeightInfo& t) { return static_cast<uint32_t>(t.type); });
    if (info == types.end()) {
      fail("{} has tensor {} in weight format {}, which is not supported", source_, tensor.name,
           foreign_type_name(number));
    }
    if (tensor.columns % info->block_weights != 0) {
      fail("{} is damaged: tensor {} has rows of {} weights, but {} has blocks of {}", source_, tensor.name,
           tensor.columns, info->name, info->block_weights);
    }
    tensor.type = info->type;
    return {std::move(tensor), read_count("bytes before a tensor", uint64_t{1} << 60)};
  }

  // Tensors may not overlap, so a model never needs more memory than its file suggests.
  void place_tensors(GgufHeader& header) const {
    const auto alignment = static_cast<size_t>(header.metadata.integer(kGgufAlignmentKey, kGgufAlignment));
    if (!std::has_single_bit(alignment) || alignment < 8 || alignment > 1 << 30) {
      fail("{} is damaged: it claims an alignment of {}", source_, alignment);
    }
    const size_t start = round_up(content_.size() - rest_.size(), alignment);
    std::ranges::sort(header.tensors, {}, &GgufHeader::Entry::offset);
    size_t end = 0;
    for (auto& [tensor, offset] : header.tensors) {
      offset += start;
      if (offset < end || offset % alignment != 0)
        fail("{} is damaged: tensor {} is out of place", source_, tensor.name);
      end = offset + tensor.bytes();
    }
    if (end > file_size_) {
      fail("{} is cut short: it has {} of {} bytes; download it again", source_, file_size_, end);
    }
  }

  std::string_view content_;
  std::string_view rest_;
  size_t file_size_;
  std::string_view source_;
  std::shared_ptr<const void> owner_;
  uint64_t values_left_ = kMostValues;
};

}  // namespace

GgufHeader parse_gguf_header(std::string_view content, std::string_view source, std::shared_ptr<const void> owner) {
  return HeaderParser(content, content.size(), source, std::move(owner)).parse();
}

std::optional<GgufHeader> parse_gguf_start(std::string_view start, size_t file_size, std::string_view source,
                                           std::shared_ptr<const void> owner) try {
  return HeaderParser(start, file_size, source, std::move(owner)).parse();
} catch (const HeaderGoesOn&) {
  return std::nullopt;
}

}  // namespace hearth
