#pragma once

#include <tuple>

#include "device/arena.h"
#include "device/cuda/outboxes.h"
#include "device/cuda/pass.h"
#include "device/cuda/tuning.h"
#include "device/cuda/weight_store.h"
#include "device/cuda/weight_stream.h"

namespace hearth::cuda {

// A program and the place of everything that it needs on one card. Built without touching the card.
class Workspace {
 public:
  Workspace(const Program& program, const Capacity& capacity, GpuInfo gpu, Tuning tuning);

  Footprint footprint() const;
  size_t graph_bytes() const;  // the part of it that is left to the driver
  void allocate(Gpu& card);

  // Passes with the same key have the same buffers.
  using LayoutKey = std::tuple<int, PassKind, bool, bool>;
  static LayoutKey key_of(const Pass& pass) {
    return {pass.stage, pass.kind, pass.kind != PassKind::prompt && pass.rows > 1, pass.whole_vocabulary};
  }
  int most_rows(const Pass& pass) const;
  // Meaningless until that kind of pass has been planned once.
  uint8_t* buffer(const Pass& pass, int index) const;

  size_t table_words() const;
  int* table() { return scratch.place<int>("table", table_words()); }
  int* host_table(int which) { return host.place<int>(which == 0 ? "table 0" : "table 1", table_words()); }
  Token* last_picks() { return scratch.place<Token>("last picks", capacity.sequences); }
  std::span<float> returned_logits(int which) {
    const size_t count = static_cast<size_t>(std::min(capacity.running, kNarrowRows)) * vocabulary;
    return {host.place<float>("returned logits", 2 * count) + which * count, count};
  }
  Token* picks() { return host.place<Token>("picks", size_t{2} * kNarrowRows * capacity.sequences); }
  float* logits() { return scratch.place<float>("logits", static_cast<size_t>(kNarrowRows) * vocabulary); }
  template <class T>
  T* place_cache(int id, size_t bytes_in_page) {
    const KvCache& shape = program.caches[id];
    page_bytes[id] = bytes_in_page;
    return reinterpret_cast<T*>(
        cache.place(&shape, bytes_in_page * (shape.window > 0 ? capacity.window_pages : capacity.pages)));
  }
  // Where an import or export of a stage waits in host memory: [rows][width].
  float* mailbox(int stage, int value);

  const Program& program;
  const Capacity capacity;
  const GpuInfo gpu;
  Tuning tuning;
  int vocabulary = 0;
  std::vector<bool> is_half;  // by value: only matrix products read it, as it is

  std::map<int, size_t> page_bytes;  // by the id of a cache on this card

  WeightStore weights;
  WeightStream stream;
  Outboxes outboxes;
  Region cache;
  Region state;  // of sequence 0; the others follow
  Region log;    // likewise, of the running sequences' guesses
  Region scratch;
  Region host;

 private:
  size_t mailbox_offset(int stage, int value) const;
  void choose_storage();
  void lay_out(const Pass& pass);

  std::map<LayoutKey, ArenaLayout> layouts_;
  size_t arena_bytes_ = 0;
  size_t tail_arena_bytes_ = 0;  // apart, as a tail reads what its prompt pass left
  size_t arena_offset_ = 0;
  size_t mailbox_floats_ = 0;
};

}  // namespace hearth::cuda
