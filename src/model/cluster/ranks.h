#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace hearth {

// The processes that a launcher started together. The MPI plug-in implements this. Any thread may call it, and every
// wait ends in an exception once a rank has been silent for some seconds.
class Ranks {
 public:
  virtual ~Ranks() = default;  // waits until the others end theirs

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Messages between two ranks arrive in order.
  virtual void send(int to, std::span<const uint8_t> message) = 0;
  virtual std::vector<uint8_t> receive(int from) = 0;

  // Sends `mine` to every other rank, and fills `theirs` from each.
  virtual void swap(std::span<const uint8_t> mine, std::span<const std::span<uint8_t>> theirs) = 0;

  // Falls silent, so that every rank gives up.
  virtual void abandon() = 0;
};

// What the plug-in exports, as kOpenRanks. It calls `on_silence` once, from a thread of its own.
using OpenRanks = Ranks*(const std::function<void(int rank)>& on_silence);
constexpr const char* kOpenRanks = "hearth_open_ranks";

}  // namespace hearth
