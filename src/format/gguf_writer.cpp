#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "format/gguf.h"
#include "format/gguf_header.h"

namespace hearth {
namespace {

constexpr uint32_t kVersion = 3;

template <class T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

void put_entry(std::string& out, std::string_view key, const MetadataValue& value) {
  put_text(out, key);
  if (value.is_array) put(out, static_cast<uint32_t>(ValueType::array));
  put(out, static_cast<uint32_t>(value.type));
  if (value.is_array) put<uint64_t>(out, value.size());
  for (const std::string_view text : value.texts) put_text(out, text);
  visit_number_type(value.type, [&]<class T>(T) {
    for (const double number : value.numbers) put(out, static_cast<T>(number));
    for (const int64_t integer : value.integers) {
      if (static_cast<int64_t>(static_cast<T>(integer)) != integer) fail("{} = {} does not fit its type", key, integer);
      put(out, static_cast<T>(integer));
    }
  });
}

void put_shape(std::string& out, const Tensor& tensor, size_t offset) {
  put_text(out, tensor.name);
  std::vector<int64_t> extents = {tensor.columns, tensor.rows, tensor.matrices};
  while (extents.size() > 1 && extents.back() == 1) extents.pop_back();
  put<uint32_t>(out, extents.size());
  for (const int64_t extent : extents) put(out, extent);
  put(out, static_cast<uint32_t>(tensor.type));
  put<uint64_t>(out, offset);
}

std::string header_of(const ModelFile& model) {
  const bool drops_alignment = model.metadata.has(kGgufAlignmentKey);
  std::string header(kGgufMagic);
  put(header, kVersion);
  put<uint64_t>(header, model.tensors.size());
  put<uint64_t>(header, model.metadata.entries().size() - (drops_alignment ? 1 : 0));
  for (const auto& [key, value] : model.metadata.entries()) {
    if (key != kGgufAlignmentKey) put_entry(header, key, value);
  }
  size_t offset = 0;
  for (const auto& [name, tensor] : model.tensors) {
    put_shape(header, tensor, offset);
    offset += round_up(tensor.bytes(), kGgufAlignment);
  }
  header.resize(round_up(header.size(), kGgufAlignment));
  return header;
}

}  // namespace

void write_gguf(const ModelFile& model, const std::filesystem::path& path,
                const std::function<void(size_t)>& on_progress) {
  constexpr size_t kPieceBytes = 8 << 20;
  const AtomicFile file(path);
  file.write(header_of(model));
  std::string piece;
  size_t written = 0;
  for (const auto& [name, tensor] : model.tensors) {
    const int64_t rows = tensor.rows * tensor.matrices;
    const auto rows_at_once = static_cast<int64_t>(ceil_div(kPieceBytes, tensor.row_bytes()));
    for (int64_t row = 0; row < rows; row += rows_at_once) {
      const int64_t count = std::min(rows_at_once, rows - row);
      piece.resize(count * tensor.row_bytes());
      tensor.read_rows(row, count, reinterpret_cast<uint8_t*>(piece.data()));
      file.write(piece);
      written += piece.size();
      if (on_progress) on_progress(written);
    }
    file.write(std::string(round_up(tensor.bytes(), kGgufAlignment) - tensor.bytes(), '\0'));
  }
  file.commit();
}

}  // namespace hearth
