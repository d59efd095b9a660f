#include "device/cpu/cpu_device.h"

#include <fmt/format.h>

#include <unordered_map>
#include <utility>

#include "base/cpu_topology.h"
#include "device/cpu/operation.h"

namespace hearth {
namespace cpu {
namespace {

// What a device lends to the programs that it loads.
struct Machine {
  const Kernels& kernels;
  size_t memory;
  std::shared_ptr<ThreadPool> pool, prompt_pool;

  ThreadPool& larger_pool() const { return pool->size() >= prompt_pool->size() ? *pool : *prompt_pool; }
};

Machine machine_for(const CpuOptions& options) {
  const auto pool = std::make_shared<ThreadPool>(options.threads > 0 ? options.threads : default_thread_count());
  const bool differs = options.prompt_threads > 0 && options.prompt_threads != pool->size();
  return {kernels_for(options.instruction_set), options.memory != 0 ? options.memory : available_memory(), pool,
          differs ? std::make_shared<ThreadPool>(options.prompt_threads) : pool};
}

std::set<int> values_read_at_outputs(const Program& program) {
  std::set<int> kept;
  std::vector<int> read_whole;
  for (const Stage& stage : program.stages) {
    for (const Op& op : stage.ops) {
      const auto* keep = std::get_if<KeepOutputs>(&op);
      if (keep != nullptr && program.values[keep->out.id].rows == Rows::outputs) {
        kept.insert(keep->in.id);
      } else {
        for (const Value value : inputs_of(op)) read_whole.push_back(value.id);
      }
    }
    read_whole.insert(read_whole.end(), stage.exports.begin(), stage.exports.end());
  }
  for (const int id : read_whole) kept.erase(id);
  return kept;
}

// A program's operations and the memory that they ask for. Measuring and loading both start here, so they agree.
struct Prepared {
  Prepared(const Program& program, const Capacity& capacity, const Machine& machine)
      : plan{program, capacity, machine.kernels} {
    plan.read_at_outputs = values_read_at_outputs(program);
    for (const Stage& stage : program.stages) {
      for (const Op& op : stage.ops) add(op);
    }
    footprint.cache = plan.cache.bytes() + plan.state.bytes() * capacity.sequences;
    footprint.scratch = HostExecutable::value_bytes(program, capacity) + plan.scratch.bytes() + plan.tables.bytes() +
                        plan.thread_scratch.bytes() * machine.larger_pool().size();
    footprint.weights =
        plan.weights.fit(machine.memory - std::min(machine.memory, footprint.total()), machine.pool->size());
  }

  void add(const Op& op) {
    const Region scratch = std::exchange(plan.scratch, {});
    const Region thread_scratch = std::exchange(plan.thread_scratch, {});
    std::visit(
        [&](const auto& each) {
          if constexpr (requires { prepare(each, plan); }) operations[&op] = prepare(each, plan);
        },
        op);
    plan.scratch.cover(scratch);
    plan.thread_scratch.cover(thread_scratch);
  }

  Plan plan;
  std::unordered_map<const Op*, std::unique_ptr<Operation>> operations;
  Footprint footprint;
};

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(Program given, const Capacity& capacity, const Machine& machine)
      : HostExecutable(std::move(given), capacity),
        machine_(machine),
        prepared_(program(), capacity, machine),
        context_(allocate(prepared_.plan)) {
    prepared_.plan.weights.load(machine.larger_pool());
  }

 private:
  std::vector<Extent> extents(Unit unit) const override {
    if (unit == Unit::state) {
      return {{context_.states.at<uint8_t>(0), context_.state_bytes, context_.state_bytes}, carried_extent()};
    }
    std::vector<Extent> all;
    for (const auto& [id, place] : prepared_.plan.caches) {
      if (unit_of(program().caches[id]) != unit) continue;
      all.push_back({context_.cache.at<uint8_t>(place.offset), place.page_bytes, place.page_bytes});
    }
    return all;
  }

  Context allocate(const Plan& plan) const {
    return {.values = *this,
            .kernels = plan.kernels,
            .pool = machine_.pool.get(),
            .scratch = Pages(plan.scratch.bytes()),
            .tables = Pages(plan.tables.bytes(), Pages::Size::small),
            .cache = Pages(plan.cache.bytes()),
            .states = Pages(plan.state.bytes() * plan.capacity.sequences),
            .thread_scratch = Pages(plan.thread_scratch.bytes() * machine_.larger_pool().size(), Pages::Size::small),
            .state_bytes = plan.state.bytes(),
            .thread_bytes = plan.thread_scratch.bytes()};
  }

  void begin(const Step& step) override {
    const bool prompts = std::ranges::count(step.spans, Role::prompt, &Span::role) > 0;
    context_.pool = (prompts ? machine_.prompt_pool : machine_.pool).get();
  }

  void execute(const Op& op) override { prepared_.operations.at(&op)->run(context_); }

  void finish_logits(const Logits& op, std::span<float> logits) override {
    const auto count = static_cast<int>(logits.size());
    if (op.cap == 0) return context_.kernels.scale(logits.data(), op.scale, count, logits.data());
    constexpr int kPiece = 8192;
    context_.pool->run(ceil_div(count, kPiece), [&](int piece, int /*thread*/) {
      float* first = logits.data() + piece * kPiece;
      context_.kernels.soft_cap(first, op.scale, op.cap, std::min(kPiece, count - piece * kPiece), first);
    });
  }

  Machine machine_;
  Prepared prepared_;
  Context context_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const CpuOptions& options) : machine_(machine_for(options)) {}

  std::string name() const override { return "CPU"; }
  std::string description() const override { return fmt::format("{} ({})", cpu_name(), machine_.kernels.name); }

  Footprint measure(const Program& program, const Capacity& capacity) const override {
    return Prepared(program, capacity, machine_).footprint;
  }

  std::unique_ptr<Executable> load(Program program, const Capacity& capacity) override {
    return std::make_unique<CpuExecutable>(std::move(program), capacity, machine_);
  }

 private:
  Machine machine_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(const CpuOptions& options) { return std::make_unique<cpu::CpuDevice>(options); }

}  // namespace hearth
