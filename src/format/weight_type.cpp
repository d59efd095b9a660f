#include "format/weight_type.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/grids.h"
#include "format/layouts.h"

namespace hearth {
namespace {

template <class... Layouts>
constexpr auto describe(layout::List<Layouts...> /*layouts*/) {
  return std::array{WeightInfo{WeightType::F32, "F32", 1, 4}, WeightInfo{WeightType::F16, "F16", 1, 2},
                    WeightInfo{WeightType::BF16, "BF16", 1, 2},
                    WeightInfo{Layouts::kType, Layouts::kName, Layouts::kWeights, Layouts::kBytes}...};
}

constexpr auto kTypes = describe(layout::All{});

template <class Layout>
std::array<int8_t, Layout::kGroup> values_of_group(const uint8_t* block, int group, const void* grid) {
  std::array<int8_t, Layout::kGroup> values{};
  const int first = group * Layout::kGroup;
  if constexpr (Layout::kGrid) {
    for (int i = 0; i < Layout::kGroup; i += 8) {
      const uint64_t octet = Layout::octet(block, (first + i) / 8, grid);
      std::memcpy(&values[i], &octet, sizeof octet);
    }
  } else {
    for (int i = 0; i < Layout::kGroup; ++i) values[i] = Layout::value(Layout::code(block, first + i));
  }
  return values;
}

template <class Layout>
void decode_blocks(const uint8_t* block, int64_t count, float* out) {
  const void* grid = grid_of(Layout::kType).data();
  for (int64_t done = 0; done < count; done += Layout::kWeights, block += Layout::kBytes) {
    const float block_scale = Layout::scale(block);
    const float block_offset = Layout::offset(block);
    for (int group = 0; group < Layout::kWeights / Layout::kGroup; ++group) {
      const float scale = block_scale * static_cast<float>(Layout::group_scale(block, group));
      const float offset = block_offset * static_cast<float>(Layout::group_offset(block, group));
      for (const int8_t value : values_of_group<Layout>(block, group, grid)) {
        const float scaled = scale * static_cast<float>(value);
        *out++ = Layout::kHasOffset ? scaled + offset : scaled;
      }
    }
  }
}

}  // namespace

void layout::fail_not_quantised(WeightType type) { fail("{} is not a quantised format", weight_info(type).name); }

std::span<const WeightInfo> weight_types() { return kTypes; }

const WeightInfo& weight_info(WeightType type) {
  const auto* found = std::ranges::find(kTypes, type, &WeightInfo::type);
  if (found == kTypes.end()) fail("unknown weight format {}", static_cast<int>(type));
  return *found;
}

size_t stored_bytes(WeightType type, int64_t count) {
  const WeightInfo& info = weight_info(type);
  return static_cast<size_t>(count / info.block_weights) * info.block_bytes;
}

void decode_weights(WeightType type, const uint8_t* blocks, int64_t count, float* out) {
  if (type == WeightType::F32) {
    std::copy_n(blocks, count * sizeof(float), reinterpret_cast<uint8_t*>(out));
  } else if (type == WeightType::F16) {
    for (int64_t i = 0; i < count; ++i) out[i] = layout::load_f16(blocks + 2 * i);
  } else if (type == WeightType::BF16) {
    for (int64_t i = 0; i < count; ++i) out[i] = bf16_to_float(layout::load<uint16_t>(blocks + 2 * i));
  } else {
    layout::visit(type, [&]<class Layout>(Layout) { decode_blocks<Layout>(blocks, count, out); });
  }
}

}  // namespace hearth
