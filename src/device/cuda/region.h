#pragma once

#include <map>
#include <string>
#include <variant>

#include "base/portable.h"
#include "device/cuda/gpu.h"

namespace hearth::cuda {

// One allocation that holds named things. Planning runs twice: first to learn the size, with addresses that are never
// used, and again once there is memory.
class Region {
 public:
  using Name = std::variant<std::string, const void*>;

  template <class T = uint8_t>
  T* place(const Name& name, size_t count) {
    const auto [entry, added] = offsets_.emplace(name, bytes_);
    if (added) bytes_ += round_up<size_t>(count * sizeof(T), 256);
    return at<T>(entry->second);
  }

  template <class T = uint8_t>
  T* at(size_t offset) const {
    constexpr uintptr_t kNowhere = 4096;  // not null, which means absent
    const uintptr_t base = memory_ ? reinterpret_cast<uintptr_t>(memory_.get()) : kNowhere;
    return reinterpret_cast<T*>(base + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  uint8_t* find(const Name& name) const { return at(offsets_.at(name)); }
  bool holds(const Name& name) const { return offsets_.contains(name); }
  size_t bytes() const { return bytes_; }
  void back_with(Memory memory) { memory_ = std::move(memory); }

 private:
  std::map<Name, size_t> offsets_;
  size_t bytes_ = 0;
  Memory memory_;
};

}  // namespace hearth::cuda
