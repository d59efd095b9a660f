#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

// Runs one block of a kernel on the CPU, with a fiber for each thread. Warps run one after another from barrier to
// barrier, so a missing barrier shows as a wrong result in one of the two orders.
namespace hearth::cuda::emulator {

struct PendingCopy {
  void* to;
  std::array<uint8_t, 16> bytes;  // as they were when it started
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
  bool early = false;        // the kernel before it has not run yet
  bool releases = false;     // it has let the next kernel start
};

extern Block block;

struct Fibers;

// A block that has been started. Several may be, but only one runs at a time.
class BlockRun {
 public:
  BlockRun(const Block& place, int threads, bool backwards, std::function<void()> body);
  BlockRun(const BlockRun&) = delete;
  BlockRun& operator=(const BlockRun&) = delete;
  ~BlockRun();

  // Runs it until it waits for the kernel before it. Returns whether it has let the next one start by then.
  bool run_early();
  void finish();

 private:
  void advance();

  Block block_;
  int threads_;
  bool backwards_;
  std::function<void()> body_;
  std::unique_ptr<Fibers> fibers_;
};

void meet_previous_kernel();
void meet_block();
void let_others_run();

// This lane's offer for its next meeting.
Offer& own_offer();
// Waits for the warp, and returns its 32 offers.
const Offer* meet_warp();

}  // namespace hearth::cuda::emulator
