#pragma once

#include "model/cluster/ranks.h"
#include "model/cluster/wire.h"
#include "model/devices.h"

// What rank 0 and the others say to each other.
namespace hearth {

// A message is an order and its arguments; after the arrow is the reply, where there is one. A reply starts with the
// text of an error, which is empty if there was none.
enum class Order : uint8_t {
  introduce,  // -> build, the file's digest, host name, allowed CPUs
  open,       // Seat -> name, description, is a GPU, free bytes, bytes a second
  echo,       // bytes -> the same
  measure,    // origin, Capacity -> Footprint
  load,       // origin, Capacity
  sizes,      // -> bytes of each Unit, or why the load failed
  run,        // stage, Step, wants a result, imports -> exports and the result, if the stage has either
  commit,     // sequence, kept guesses
  copy,       // Unit, from, to
  save,       // Unit, index -> bytes
  restore,    // Unit, index, bytes
  quit,
};

// A rank's part of its host.
struct Seat {
  int index = 0;  // among the ranks there
  int ranks = 1;
  int ranks_on_cpus = 1;  // that may run on the same CPUs as it
  int threads = 0;        // 0: its part of those
  bool wants_gpu = true;
};

// Adds the one device of a rank.
void add_own_device(Hardware& hardware, const Seat& seat, const LoadSettings& settings);

// Of the metadata, the tensors' names, types and shapes, and some rows of each.
uint64_t digest_of(const ModelFile& file);

std::string host_name();

std::shared_ptr<Collective> link_ranks(std::shared_ptr<Ranks> ranks);

// What a stage takes and gives.
struct Ports {
  std::vector<int> imports, exports;
  bool has_result = false;
};

}  // namespace hearth
