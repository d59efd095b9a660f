#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hearth {

// Zeroed, page-aligned memory that takes up RAM only once it is touched.
class Pages {
 public:
  enum class Size : uint8_t { small, huge };

  Pages() = default;
  explicit Pages(size_t bytes, Size size = Size::huge);

  template <class T = uint8_t>
  T* at(size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(start_ + byte_offset);
  }

 private:
  std::shared_ptr<void> mapping_;
  uint8_t* start_ = nullptr;
};

}  // namespace hearth
