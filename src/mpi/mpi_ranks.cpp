// The only code that knows MPI. It is a plug-in, so that the program starts where there is none.
#include <mpi.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "model/cluster/ranks.h"

namespace hearth {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

enum Tag : uint8_t { kMessage, kSwap, kPulse };

constexpr auto kPulseInterval = 250ms;
constexpr auto kLongestSilence = 5s;
constexpr int kNobody = -1;

class MpiRanks final : public Ranks {
 public:
  explicit MpiRanks(std::function<void(int)> on_silence) : on_silence_(std::move(on_silence)) {
    int threading = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
    if (threading != MPI_THREAD_MULTIPLE) throw std::runtime_error("this MPI library does not allow threads");
    MPI_Barrier(MPI_COMM_WORLD);  // MPI_Init need not wait for the others, and a late one would pass for dead
    // Since MPI 4, errors that belong to no communicator go to the second.
    for (const MPI_Comm group : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    pulses_.assign(size_, MPI_REQUEST_NULL);
    sent_.resize(size_);
    taken_.resize(size_);
    watchman_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  MpiRanks(const MpiRanks&) = delete;
  MpiRanks& operator=(const MpiRanks&) = delete;

  // The pulses go on until all have got here, or a slow rank would pass for a dead one.
  ~MpiRanks() override {
    if (rank_ != 0 && std::uncaught_exceptions() > 0) return;  // rank 0 may be waiting for something else
    if (silent_ != kNobody) return;
    MPI_Request everyone = MPI_REQUEST_NULL;
    check(MPI_Ibarrier(MPI_COMM_WORLD, &everyone));
    if (!poll([&] { return is_done({&everyone, 1}); })) return;
    watchman_ = {};
    settle_pulses();
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(int to, std::span<const uint8_t> message) override {
    check_silence();
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Isend(message.data(), count_of(message), MPI_BYTE, to, kMessage, MPI_COMM_WORLD, &request));
    await([&] { return is_done({&request, 1}); });
  }

  std::vector<uint8_t> receive(int from) override {
    MPI_Message found = MPI_MESSAGE_NULL;
    MPI_Status status{};
    await([&] {
      int arrived = 0;
      check(MPI_Improbe(from, kMessage, MPI_COMM_WORLD, &arrived, &found, &status));
      return arrived != 0;
    });
    int count = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &count));
    std::vector<uint8_t> message(count);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Imrecv(message.data(), count, MPI_BYTE, &found, &request));
    await([&] { return is_done({&request, 1}); });
    return message;
  }

  void swap(std::span<const uint8_t> mine, std::span<const std::span<uint8_t>> theirs) override {
    check_silence();
    // Nothing may throw while MPI holds a buffer.
    const int own_count = count_of(mine);
    for (const std::span<uint8_t> room : theirs) count_of(room);
    std::vector<MPI_Request> requests(2 * static_cast<size_t>(size_), MPI_REQUEST_NULL);
    for (int other = 0; other < size_; ++other) {
      if (other == rank_) continue;
      const std::span<uint8_t> room = theirs[other];
      check(MPI_Irecv(room.data(), count_of(room), MPI_BYTE, other, kSwap, MPI_COMM_WORLD, &requests[other]));
      check(MPI_Isend(mine.data(), own_count, MPI_BYTE, other, kSwap, MPI_COMM_WORLD, &requests[size_ + other]));
    }
    await([&] { return is_done(requests); });
  }

  void abandon() override { failed_ = true; }

 private:
  static int count_of(std::span<const uint8_t> bytes) {
    if (bytes.size() > INT32_MAX) throw std::runtime_error("a message between ranks is over 2 GiB; lower -ub");
    return static_cast<int>(bytes.size());
  }

  // A transport may notice a dead rank before the pulses do, which then name it.
  void check(int status) {
    if (status != MPI_SUCCESS) failed_ = true;
  }

  bool is_done(std::span<MPI_Request> requests) {
    int done = 0;
    std::vector<MPI_Status> statuses(requests.size());
    check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, statuses.data()));
    return done != 0;
  }

  // MPI's own waits keep a core busy for ever, and never give up.
  bool poll(const std::function<bool()>& is_ready) {
    for (const Clock::time_point start = Clock::now(); silent_ == kNobody;) {
      if (!failed_ && is_ready() && !failed_) return true;
      const Clock::duration waited = Clock::now() - start;
      waited < 2ms ? std::this_thread::yield() : std::this_thread::sleep_for(waited < 1s ? 50us : 5ms);
    }
    return false;
  }

  // Requests that were given up still point at their buffers, and any call could move them on. So there is none.
  void check_silence() const {
    if (silent_ != kNobody)
      throw std::runtime_error("rank " + std::to_string(silent_) + " has stopped or cannot be reached");
  }

  void await(const std::function<bool()>& is_ready) {
    if (!poll(is_ready)) check_silence();
  }

  void watch(const std::stop_token& stop) {
    std::vector<Clock::time_point> heard(size_, Clock::now());
    std::mutex unused;
    std::unique_lock lock(unused);
    for (std::condition_variable_any rest; !stop.stop_requested();
         rest.wait_for(lock, stop, kPulseInterval, [] { return false; })) {
      for (int other = 0; other < size_; ++other) {
        if (other == rank_) continue;
        if (!failed_ && is_done({&pulses_[other], 1})) {
          check(MPI_Isend(nullptr, 0, MPI_BYTE, other, kPulse, MPI_COMM_WORLD, &pulses_[other]));
          ++sent_[other];
        }
        for (; take_pulse(other); ++taken_[other]) heard[other] = Clock::now();
        if (Clock::now() - heard[other] < kLongestSilence) continue;
        silent_ = other;
        return on_silence_(other);
      }
    }
  }

  bool take_pulse(int from) {
    int arrived = 0;
    MPI_Message pulse = MPI_MESSAGE_NULL;
    check(MPI_Improbe(from, kPulse, MPI_COMM_WORLD, &arrived, &pulse, MPI_STATUS_IGNORE));
    return arrived != 0 && MPI_Mrecv(nullptr, 0, MPI_BYTE, &pulse, MPI_STATUS_IGNORE) == MPI_SUCCESS;
  }

  // MPI_Finalize fails with a pulse under way, and the launcher then kills the ranks that are still ending.
  void settle_pulses() {
    std::vector<int64_t> sent_here(size_);
    MPI_Alltoall(sent_.data(), 1, MPI_INT64_T, sent_here.data(), 1, MPI_INT64_T, MPI_COMM_WORLD);
    for (int other = 0; other < size_; ++other) {
      for (; taken_[other] < sent_here[other]; ++taken_[other])
        MPI_Recv(nullptr, 0, MPI_BYTE, other, kPulse, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (MPI_Request& pulse : pulses_) MPI_Wait(&pulse, MPI_STATUS_IGNORE);
  }

  std::function<void(int)> on_silence_;
  int rank_ = 0, size_ = 1;
  std::atomic<int> silent_ = kNobody;
  std::atomic<bool> failed_ = false;   // this rank then sends no more pulses, so every rank soon gives up
  std::vector<MPI_Request> pulses_;    // the last one to each rank
  std::vector<int64_t> sent_, taken_;  // pulses to and from each rank
  std::jthread watchman_;
};

}  // namespace
}  // namespace hearth

extern "C" __attribute__((visibility("default"))) hearth::Ranks* hearth_open_ranks(
    const std::function<void(int)>& on_silence) {
  return new hearth::MpiRanks(on_silence);
}
