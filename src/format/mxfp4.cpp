#include "format/mxfp4.h"

#include <array>

#include "format/layouts.h"

namespace hearth {

Tensor with_neighbours_unpacked(Tensor tensor) {
  tensor.mapped = nullptr;
  tensor.read_rows = [read = tensor.read_rows, row_bytes = tensor.row_bytes()](int64_t first, int64_t count,
                                                                               uint8_t* out) {
    read(first, count, out);
    for (uint8_t* block = out; block < out + count * row_bytes; block += layout::MXFP4::kBytes) {
      std::array<uint8_t, 16> stored{};
      memcpy(stored.data(), block + 1, stored.size());
      for (int pair = 0; pair < 8; ++pair) {
        block[1 + 2 * pair] = (stored[pair] & 15) | stored[pair + 8] << 4;
        block[2 + 2 * pair] = stored[pair] >> 4 | (stored[pair + 8] & 0xF0);
      }
    }
  };
  return tensor;
}

}  // namespace hearth
