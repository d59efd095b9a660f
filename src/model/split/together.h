#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace hearth {

// A Runner or an Executable that is made of executables, each of which holds a part of every page and state.
template <class Base>
class Together : public Base {
 public:
  void commit(int sequence, int kept_guesses) final {
    for (const auto& member : members_) member->commit(sequence, kept_guesses);
  }

  size_t bytes_of(Unit unit) const final {
    size_t bytes = 0;
    for (const auto& member : members_) bytes += member->bytes_of(unit);
    return bytes;
  }

  void copy(Unit unit, int from, int to) final {
    for (const auto& member : members_) member->copy(unit, from, to);
  }

  void save(Unit unit, int index, std::span<uint8_t> bytes) final {
    for (const auto& member : members_) member->save(unit, index, take_part(bytes, member->bytes_of(unit)));
  }

  void restore(Unit unit, int index, std::span<const uint8_t> bytes) final {
    for (const auto& member : members_) member->restore(unit, index, take_part(bytes, member->bytes_of(unit)));
  }

 protected:
  std::vector<std::unique_ptr<Executable>> members_;

 private:
  template <class Bytes>
  static Bytes take_part(Bytes& bytes, size_t count) {
    const Bytes part = bytes.first(count);
    bytes = bytes.subspan(count);
    return part;
  }
};

}  // namespace hearth
