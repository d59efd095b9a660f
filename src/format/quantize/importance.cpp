#include "format/quantize/importance.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "format/gguf.h"

namespace hearth {
namespace {

Importance read_current(const std::filesystem::path& path) {
  constexpr std::string_view kSuffix = ".in_sum2";
  Importance importance;
  for (const auto& [name, tensor] : read_gguf(path).tensors) {
    if (name.ends_with(kSuffix)) importance[name.substr(0, name.size() - kSuffix.size())] = read_floats(tensor);
  }
  return importance;
}

// An int32 count of entries; for each the name's length and bytes, a count of calls, and a count of floats and those.
Importance read_older(const File& file) {
  std::string_view rest = file.text();
  const auto take = [&](size_t bytes) {
    if (bytes > rest.size()) fail("{} is cut short, or is not an importance matrix", file.path().string());
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(bytes);
    return taken;
  };
  const auto take_count = [&] {
    uint32_t count = 0;
    std::memcpy(&count, take(sizeof count).data(), sizeof count);
    return size_t{count};
  };
  Importance importance;
  for (size_t entries = take_count(); entries > 0; --entries) {
    std::vector<float>& values = importance[std::string(take(take_count()))];
    take_count();
    const std::string_view bytes = take(take_count() * sizeof(float));
    values.resize(bytes.size() / sizeof(float));
    std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  }
  return importance;
}

}  // namespace

Importance read_importance(const std::filesystem::path& path) {
  const File file(path);
  Importance importance = file.text().starts_with("GGUF") ? read_current(path) : read_older(file);
  if (importance.empty()) fail("{} is not an importance matrix", path.string());
  for (const auto& [name, values] : importance) {
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value) && value >= 0; })) {
      fail("{} is damaged: a value for {} is negative or not finite", path.string(), name);
    }
  }
  return importance;
}

}  // namespace hearth
