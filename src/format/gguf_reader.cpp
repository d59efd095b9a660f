#include <fmt/format.h>

#include <charconv>

#include "base/error.h"
#include "format/gguf.h"
#include "format/gguf_header.h"
#include "format/mxfp4.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartsKey = "split.count";
constexpr std::string_view kPartKey = "split.no";  // from 0
constexpr std::string_view kTensorsKey = "split.tensors.count";

// Adds a file's tensors to `model`, and gives the file's metadata.
Metadata read_part(const fs::path& path, ReadMode mode, ModelFile& model) {
  const auto file = std::make_shared<const File>(path, mode);
  GgufHeader header = parse_gguf_header(file->text(), path.string(), file);
  for (auto& [shape, offset] : header.tensors) {
    if (model.tensors.contains(shape.name)) fail("{} is damaged: it repeats tensor {}", path.string(), shape.name);
    const Tensor tensor = tensor_in_file(std::move(shape), file, offset);
    model.add(header.neighbours_packed.contains(tensor.name) ? with_neighbours_unpacked(tensor) : tensor);
  }
  return std::move(header.metadata);
}

ModelFile read_all_parts(const fs::path& any_part, int64_t parts, ReadMode mode) {
  const auto name = SplitName::parse(any_part.string());
  if (!name || name->parts != parts) {
    fail("{} is one of {} parts, which must be named like MODEL-00001-of-{:05}.gguf", any_part.string(), parts, parts);
  }
  ModelFile model;
  for (int number = 1; number <= parts; ++number) {
    const std::string path = name->name_of_part(number);
    if (!fs::exists(path)) fail("part {} of {} is missing: {}", number, parts, path);
    Metadata metadata = read_part(path, mode, model);
    if (metadata.integer(kPartKey, -1) != number - 1 || metadata.integer(kPartsKey, 0) != parts) {
      fail("{} is not part {} of {}, whatever its name says", path, number, parts);
    }
    if (number == 1) model.metadata = std::move(metadata);
  }
  const int64_t found = std::ssize(model.tensors);
  if (const int64_t listed = model.metadata.integer(kTensorsKey, found); listed != found) {
    fail("the parts of {} hold {} tensors, not {}: they come from different splits", name->stem, found, listed);
  }
  return model;
}

int five_digits(std::string_view text) {
  int number = 0;
  return std::from_chars(text.data(), text.data() + 5, number).ptr == text.data() + 5 ? number : 0;
}

}  // namespace

std::optional<SplitName> SplitName::parse(std::string_view name) {
  constexpr size_t kTail = std::string_view("-00001-of-00003.gguf").size();
  if (name.size() <= kTail || !name.ends_with(".gguf")) return {};
  const std::string_view tail = name.substr(name.size() - kTail);
  SplitName split{std::string(name.substr(0, name.size() - kTail)), five_digits(tail.substr(1)),
                  five_digits(tail.substr(10))};
  if (split.part < 1 || split.part > split.parts || split.name_of_part(split.part) != name) return {};
  return split;
}

std::string SplitName::name_of_part(int number) const {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, parts);
}

ModelFile read_gguf(const fs::path& path, ReadMode mode) {
  ModelFile model;
  model.metadata = read_part(path, mode, model);
  if (const int64_t parts = model.metadata.integer(kPartsKey, 1); parts > 1) model = read_all_parts(path, parts, mode);
  for (const std::string_view key : {kPartsKey, kPartKey, kTensorsKey}) model.metadata.erase(key);
  return model;
}

}  // namespace hearth
