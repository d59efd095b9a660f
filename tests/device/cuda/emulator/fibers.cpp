// A fortified longjmp refuses to change stacks. swapcontext() would make a system call at every switch.
#undef _FORTIFY_SOURCE

#include "device/cuda/emulator/fibers.h"

#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <deque>

#include "base/error.h"

namespace hearth::cuda::emulator {

Block block;

namespace {

enum class State : uint8_t { ready, at_warp, at_block, at_kernel, done };

struct Fiber {
  std::vector<uint8_t> stack = std::vector<uint8_t>(size_t{64} << 10);
  jmp_buf resume{};
  State state = State::done;
  Thread thread;
};

}  // namespace

struct Fibers : std::deque<Fiber> {};

namespace {

std::vector<std::unique_ptr<Fibers>> idle;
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

[[gnu::noinline]] void add_fiber(Fibers& fibers) {
  running = &fibers.emplace_back();
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack.ss_sp = running->stack.data();
  context.uc_stack.ss_size = running->stack.size();
  makecontext(&context, serve, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

// Runs a warp until it ends, or waits for the block or for another warp. Returns whether it can go on before a barrier.
bool run_warp(Fibers& fibers, int warp, bool backwards) {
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

BlockRun::BlockRun(const Block& place, int threads, bool backwards, std::function<void()> body)
    : block_(place), threads_(threads), backwards_(backwards), body_(std::move(body)) {
  if (idle.empty()) idle.push_back(std::make_unique<Fibers>());
  fibers_ = std::move(idle.back());
  idle.pop_back();
  while (std::ssize(*fibers_) < threads) add_fiber(*fibers_);
  for (int i = 0; i < threads; ++i) {
    (*fibers_)[i].state = State::ready;
    (*fibers_)[i].thread = {i};
  }
}

// Fibers that a failure has left inside a kernel are of no more use.
BlockRun::~BlockRun() {
  if (std::ranges::count(*fibers_, State::done, &Fiber::state) == std::ssize(*fibers_))
    idle.push_back(std::move(fibers_));
}

bool BlockRun::run_early() {
  block_.early = true;
  advance();
  return block.releases;
}

void BlockRun::finish() {
  block_.early = false;
  for (Fiber& fiber : *fibers_) {
    if (fiber.state == State::at_kernel) fiber.state = State::ready;
  }
  advance();
}

void BlockRun::advance() {
  block = block_;
  kernel = &body_;
  Fibers& fibers = *fibers_;
  for (int rounds = 0;; ++rounds) {
    if (rounds == 100000) fail("the warps of a block wait for each other");
    bool unfinished = false;
    for (int i = 0; i < threads_ / 32; ++i)
      unfinished |= run_warp(fibers, backwards_ ? threads_ / 32 - 1 - i : i, backwards_);
    if (unfinished) continue;
    if (block.early && std::ranges::count(fibers, State::at_kernel, &Fiber::state) > 0) return;
    for (int i = 0; i < threads_; ++i) {
      if (fibers[i].state != State::at_block) continue;
      fibers[i].state = State::ready;
      unfinished = true;
    }
    if (!unfinished) return;
  }
}

void meet_previous_kernel() {
  if (block.early) pause(State::at_kernel);
}

void let_others_run() { pause(State::ready); }

void meet_block() { pause(State::at_block); }

Offer& own_offer() { return offers[block.thread->meetings % 2][block.thread->index % 32]; }

const Offer* meet_warp() {
  pause(State::at_warp);
  return offers[block.thread->meetings++ % 2].data();
}

}  // namespace hearth::cuda::emulator
