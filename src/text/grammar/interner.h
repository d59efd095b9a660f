#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace hearth::grammar {

// Numbers distinct keys in the order of their arrival. A key is a few 32-bit words without padding.
template <class Key>
class Interner {
 public:
  uint32_t size() const { return static_cast<uint32_t>(keys_.size()); }
  Key operator[](uint32_t id) const { return keys_[id]; }

  std::optional<uint32_t> find(const Key& key) const {
    const uint32_t id = slots_[slot_of(key)];
    return id == kFree ? std::nullopt : std::optional(id);
  }

  uint32_t intern(const Key& key) {
    const size_t slot = slot_of(key);
    if (slots_[slot] != kFree) return slots_[slot];
    slots_[slot] = size();
    keys_.push_back(key);
    if (2 * keys_.size() > slots_.size()) {
      slots_.assign(2 * slots_.size(), kFree);
      for (uint32_t id = 0; id < size(); ++id) slots_[slot_of(keys_[id])] = id;
    }
    return size() - 1;
  }

  void clear() {
    keys_.clear();
    slots_.assign(kFirstSlots, kFree);
  }

 private:
  using Words = std::array<uint32_t, sizeof(Key) / sizeof(uint32_t)>;
  static constexpr uint32_t kFree = UINT32_MAX;
  static constexpr size_t kFirstSlots = 32;

  size_t slot_of(const Key& key) const {
    const auto words = std::bit_cast<Words>(key);
    uint64_t hash = 0;
    for (const uint32_t word : words) hash = (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15ULL;
    for (size_t slot = hash >> 32;; ++slot) {
      slot &= slots_.size() - 1;
      if (slots_[slot] == kFree || std::bit_cast<Words>(keys_[slots_[slot]]) == words) return slot;
    }
  }

  std::vector<Key> keys_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(kFirstSlots, kFree);
};

}  // namespace hearth::grammar
