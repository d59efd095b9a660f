// A fortified longjmp refuses to change stacks. swapcontext() would make a system call at every switch.
#undef _FORTIFY_SOURCE

#include "device/cuda/emulator/fibers.h"

#include <ucontext.h>

#include <csetjmp>
#include <deque>

#include "base/error.h"

namespace hearth::cuda::emulator {

Block block;

namespace {

enum class State : uint8_t { ready, at_warp, at_block, done };

struct Fiber {
  std::vector<uint8_t> stack = std::vector<uint8_t>(size_t{64} << 10);
  jmp_buf resume{};
  State state = State::done;
  Thread thread;
};

std::deque<Fiber> fibers;
jmp_buf scheduler;
Fiber* running = nullptr;
const std::function<void()>* kernel = nullptr;
std::array<std::array<Offer, 32>, 2> offers;  // a lane is at most one meeting ahead of the others

[[gnu::noinline]] void pause(State state) {
  running->state = state;
  if (_setjmp(running->resume) == 0) _longjmp(scheduler, 1);
}

[[gnu::noinline]] void resume(Fiber& fiber) {
  running = &fiber;
  block.thread = &fiber.thread;
  if (_setjmp(scheduler) == 0) _longjmp(fiber.resume, 1);
}

void serve() {
  for (;;) {
    pause(State::done);
    (*kernel)();
  }
}

[[gnu::noinline]] void add_fiber() {
  running = &fibers.emplace_back();
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack.ss_sp = running->stack.data();
  context.uc_stack.ss_size = running->stack.size();
  makecontext(&context, serve, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

// Runs a warp until it ends, or waits for the block or for another warp. Returns whether it can go on before a barrier.
bool run_warp(int warp, bool backwards) {
  for (;;) {
    int at_warp = 0, ready = 0;
    for (int i = 0; i < 32; ++i) {
      Fiber& fiber = fibers[32 * warp + (backwards ? 31 - i : i)];
      if (fiber.state == State::ready) resume(fiber);
      at_warp += fiber.state == State::at_warp ? 1 : 0;
      ready += fiber.state == State::ready ? 1 : 0;
    }
    if (at_warp == 0 || ready > 0) return ready > 0;
    if (at_warp != 32) fail("only {} lanes of warp {} take part in a warp-wide operation", at_warp, warp);
    for (int i = 0; i < 32; ++i) fibers[32 * warp + i].state = State::ready;
  }
}

}  // namespace

void run_block(int threads, bool backwards, const std::function<void()>& body) {
  while (std::ssize(fibers) < threads) add_fiber();
  kernel = &body;
  for (int i = 0; i < threads; ++i) {
    fibers[i].state = State::ready;
    fibers[i].thread = {i};
  }
  for (int rounds = 0;; ++rounds) {
    if (rounds == 100000) fail("the warps of a block wait for each other");
    bool unfinished = false;
    for (int i = 0; i < threads / 32; ++i) unfinished |= run_warp(backwards ? threads / 32 - 1 - i : i, backwards);
    if (unfinished) continue;
    for (int i = 0; i < threads; ++i) {
      if (fibers[i].state != State::at_block) continue;
      fibers[i].state = State::ready;
      unfinished = true;
    }
    if (!unfinished) return;
  }
}

void let_others_run() { pause(State::ready); }

void meet_block() { pause(State::at_block); }

Offer& own_offer() { return offers[block.thread->meetings % 2][block.thread->index % 32]; }

const Offer* meet_warp() {
  pause(State::at_warp);
  return offers[block.thread->meetings++ % 2].data();
}

}  // namespace hearth::cuda::emulator
