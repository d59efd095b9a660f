#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

// Runs one block of a kernel on the CPU, with a fiber for each thread. Warps run one after another from barrier to
// barrier, so a missing barrier shows as a wrong result in one of the two orders.
namespace hearth::cuda::emulator {

struct PendingCopy {
  void* to;
  const void* from;  // null: zeros
  int group;
};

// What a lane shows the rest of its warp.
using Offer = std::array<float, 12>;

struct Thread {
  int index = 0;
  int meetings = 0;
  int committed = 0;
  std::vector<PendingCopy> copies;
};

struct Block {
  std::array<int, 3> index{};
  std::array<int, 3> grid{};
  uint8_t* shared = nullptr;
  int compute_capability = 0;
  Thread* thread = nullptr;  // the one that runs
};

extern Block block;

void run_block(int threads, bool backwards, const std::function<void()>& body);

void meet_block();
void let_others_run();

// This lane's offer for its next meeting.
Offer& own_offer();
// Waits for the warp, and returns its 32 offers.
const Offer* meet_warp();

}  // namespace hearth::cuda::emulator
