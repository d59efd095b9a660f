#pragma once

#include <deque>

#include "device/cuda/planner.h"
#include "device/cuda/step_table.h"
#include "device/rollback.h"

namespace hearth::cuda {

struct KernelTime {
  Launch launch;
  Trace trace;
};

// Cuts steps into passes and queues them. Passes of generated tokens are replayed as graphs.
class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Program program, const Capacity& capacity, const GpuInfo& info, const Tuning& tuning = {});

  void run(int stage, const Step& step, Exchange& exchange) override;
  StepResult collect() override;
  void commit(int sequence, int kept_guesses) override { rollback_.commit(sequence, kept_guesses); }

  // For benchmarks. `overlap` stays as it was.
  void retune(const Tuning& tuning);
  // The kernels of the latest pass of that kind, if it was traced.
  std::vector<KernelTime> times(PassKind kind);

 private:
  struct Queued {
    StepResult result;
    std::vector<int> picking;  // spans; one with guesses has room in its `picks`
    int first_pick = 0;
    uint64_t done = 0;
    std::span<float> pinned;                                         // still free
    std::vector<std::pair<const float*, std::span<float>>> waiting;  // logits there, and their place in `result`
  };
  struct Planned {
    PassPlan plan;
    std::vector<int> graphs;  // before each meeting, and after the last; or none
  };
  struct Traced {
    Pass latest;
    Memory traces;
  };

  std::vector<Extent> extents(Unit unit) const override;
  void settle(int sequence) override;
  void move_bytes(void* to, const void* from, size_t bytes) override { gpu_->copy(to, from, bytes); }
  void finish_moves() override { gpu_->finish(); }

  int replayed_by(const Span& span);
  void run_pass(Pass pass, std::span<const Piece> pieces, Exchange& exchange, Queued& queued);
  const Planned& planned(const Pass& pass);
  void add_traces(PassKind kind, std::vector<Launch>& launches);
  void queue_streamed(const PassPlan& plan);
  void queue_runs(const Planned& pass);
  void transfer(const Pass& pass, std::span<const Piece> pieces, Exchange& exchange, bool inward);
  void return_logits(std::span<const Piece> pieces, Queued& queued);

  Program program_;
  std::unique_ptr<Gpu> gpu_;
  Workspace workspace_;
  Rollback rollback_;
  std::map<Pass, Planned> plans_;
  size_t graph_bytes_ = 0;
  std::map<PassKind, Traced> traced_;
  std::array<uint64_t, 2> table_in_use_{};
  int passes_ = 0;
  int results_ = 0;
  std::deque<Queued> queued_;
};

}  // namespace hearth::cuda
