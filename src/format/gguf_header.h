#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "format/metadata.h"
#include "format/tensor.h"

namespace hearth {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr std::string_view kGgufAlignmentKey = "general.alignment";
inline constexpr size_t kGgufAlignment = 32;

struct GgufHeader {
  struct Entry {
    Tensor shape;   // without weights
    size_t offset;  // from the start of the file
  };

  Metadata metadata;
  std::vector<Entry> tensors;
  // MXFP4 tensors as Ollama first wrote them: see `with_neighbours_unpacked`.
  std::set<std::string> neighbours_packed;
};

// `content` is the whole file, and every tensor lies within it. The metadata's strings are views of it; they keep
// `owner` alive.
GgufHeader parse_gguf_header(std::string_view content, std::string_view source, std::shared_ptr<const void> owner = {});

// Likewise from the first bytes of a file. Nothing if the header goes on past them.
std::optional<GgufHeader> parse_gguf_start(std::string_view start, size_t file_size, std::string_view source,
                                           std::shared_ptr<const void> owner = {});

// Calls f(T{}) with the C++ type that stores a number or a boolean.
template <class F>
void visit_number_type(ValueType type, F&& f) {
  // clang-format off
  switch (type) {
    case ValueType::boolean:
    case ValueType::u8: return f(uint8_t{});
    case ValueType::i8: return f(int8_t{});
    case ValueType::u16: return f(uint16_t{});
    case ValueType::i16: return f(int16_t{});
    case ValueType::u32: return f(uint32_t{});
    case ValueType::i32: return f(int32_t{});
    case ValueType::u64: return f(uint64_t{});
    case ValueType::i64: return f(int64_t{});
    case ValueType::f32: return f(float{});
    case ValueType::f64: return f(double{});
    case ValueType::string:
    case ValueType::array: return;
  }
  // clang-format on
}

}  // namespace hearth
