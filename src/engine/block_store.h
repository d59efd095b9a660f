#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>
#include <queue>
#include <span>

#include "model/runner.h"

namespace hearth {

class Block;

// Decides which of a runner's pages and spare states hold what. When one is needed and none is free, the block that was
// used longest ago gives up its place: it moves to host memory if it is worth that, and is otherwise lost.
class BlockStore {
 public:
  explicit BlockStore(Runner& runner);

  Runner& runner() const { return runner_; }

  // How many more blocks can be pinned on the device.
  int available(Unit unit) const;

 private:
  friend class Block;
  using Line = std::list<Block*>;  // the first goes first

  struct Pool {
    // The lowest goes first, so memory that was never needed is never touched.
    std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> free;
    Line unwanted, idle;
    size_t block_bytes = 0;
  };

  Pool& pool(Unit unit) { return pools_[static_cast<int>(unit)]; }
  int32_t take(Unit unit);
  void evict(Block& block);

  Runner& runner_;
  std::array<Pool, 3> pools_;
  Line on_host_;
  size_t host_limit_;
  size_t host_bytes_ = 0;
};

// The contents of a page or a state: on the device, in host memory or nowhere. While pinned, it stays where it is.
class Block {
 public:
  Block(BlockStore& store, Unit unit) : store_(store), unit_(unit) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { clear(); }

  bool held() const { return on_device() || bytes_ != nullptr; }
  bool on_device() const { return id_ >= 0; }
  bool pinned() const { return pins_ > 0; }
  bool wanted() const { return wanted_; }
  int32_t id() const { return id_; }

  void pin();
  void unpin();  // counts as a use
  void touch();

  // A block that nobody wants goes before all others.
  void want(bool worth_host_memory);

  // Gives a pinned block a place on the device, with its contents if it has any.
  void place();

  // Takes the place of a twin with the same contents, unless it has one. The twin is left empty.
  void absorb(Block& twin);

  void copy_to(int32_t id) const;
  void save(std::span<uint8_t> bytes) const;

  std::function<void()> on_loss;  // may destroy the block

 private:
  friend class BlockStore;

  void leave_line();
  void join_line();
  void clear();
  void lose();
  size_t size() const { return store_.pool(unit_).block_bytes; }

  BlockStore& store_;
  Unit unit_;
  int32_t id_ = -1;
  std::unique_ptr<uint8_t[]> bytes_;
  int pins_ = 0;
  bool wanted_ = false;
  bool worth_host_memory_ = false;
  BlockStore::Line* line_ = nullptr;
  BlockStore::Line::iterator place_in_line_;
};

}  // namespace hearth
