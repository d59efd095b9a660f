#include "engine/block_store.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace hearth {

BlockStore::BlockStore(Runner& runner) : runner_(runner), host_limit_(runner.shape().capacity.spill_bytes) {
  const Capacity& capacity = runner.shape().capacity;
  const auto fill = [&](Unit unit, int first, int end) {
    pool(unit).block_bytes = runner.bytes_of(unit);
    for (int32_t id = first; id < end; ++id) pool(unit).free.push(id);
  };
  fill(Unit::page, 0, capacity.pages);
  fill(Unit::window_page, 0, capacity.window_pages);
  fill(Unit::state, capacity.running, capacity.sequences);
}

int BlockStore::available(Unit unit) const {
  const Pool& pool = pools_[static_cast<int>(unit)];
  return static_cast<int>(pool.free.size() + pool.unwanted.size() + pool.idle.size());
}

int32_t BlockStore::take(Unit unit) {
  Pool& from = pool(unit);
  if (available(unit) == 0) fail("the cache has too few pages for this context and step size");
  if (from.free.empty()) evict(*(from.unwanted.empty() ? from.idle : from.unwanted).front());
  const int32_t id = from.free.top();
  from.free.pop();
  return id;
}

void BlockStore::evict(Block& block) {
  const size_t size = block.size();
  if (!block.worth_host_memory_ || size > host_limit_) return block.lose();
  // Making room can lose the start of the block's own sequence, and the block with it.
  const Pool& from = pool(block.unit_);
  while (host_bytes_ + size > host_limit_ && !on_host_.empty() && from.free.empty()) on_host_.front()->lose();
  if (!from.free.empty()) return;
  if (host_bytes_ + size > host_limit_) return block.lose();

  auto bytes = std::make_unique_for_overwrite<uint8_t[]>(size);
  block.save({bytes.get(), size});
  block.clear();
  block.bytes_ = std::move(bytes);
  host_bytes_ += size;
  block.join_line();
}

void Block::pin() {
  ++pins_;
  leave_line();
}

void Block::unpin() {
  --pins_;
  join_line();
}

void Block::touch() {
  leave_line();
  join_line();
}

void Block::want(bool worth_host_memory) {
  wanted_ = true;
  worth_host_memory_ |= worth_host_memory;
  touch();
}

void Block::place() {
  if (on_device()) return;
  const int32_t id = store_.take(unit_);
  if (held()) copy_to(id);
  clear();
  id_ = id;
}

void Block::absorb(Block& twin) {
  if (!on_device() && twin.on_device()) {
    clear();
    id_ = std::exchange(twin.id_, -1);
  }
  twin.clear();
  twin.wanted_ ? want(twin.worth_host_memory_) : touch();
}

void Block::copy_to(int32_t id) const {
  on_device() ? store_.runner_.copy(unit_, id_, id) : store_.runner_.restore(unit_, id, {bytes_.get(), size()});
}

void Block::save(std::span<uint8_t> bytes) const {
  if (on_device()) return store_.runner_.save(unit_, id_, bytes);
  std::copy_n(bytes_.get(), size(), bytes.begin());
}

void Block::leave_line() {
  if (line_ != nullptr) std::exchange(line_, nullptr)->erase(place_in_line_);
}

void Block::join_line() {
  if (pinned() || !held()) return;
  BlockStore::Pool& pool = store_.pool(unit_);
  line_ = !on_device() ? &store_.on_host_ : wanted_ ? &pool.idle : &pool.unwanted;
  place_in_line_ = line_->insert(line_->end(), this);
}

void Block::clear() {
  leave_line();
  if (on_device()) store_.pool(unit_).free.push(std::exchange(id_, -1));
  if (std::exchange(bytes_, nullptr)) store_.host_bytes_ -= size();
}

void Block::lose() {
  clear();
  if (const std::function<void()> tell = on_loss) tell();
}

}  // namespace hearth
