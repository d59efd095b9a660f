// A rank other than 0: one device, which does what it is told.
#include "model/cache_setup.h"
#include "model/cluster/cluster.h"
#include "model/cluster/protocol.h"
#include "model/planned_model.h"

namespace hearth {
namespace {

class Follower {
 public:
  Follower(std::shared_ptr<Ranks> ranks, const std::string& build, const ModelFile& file, const LoadSettings& settings)
      : ranks_(std::move(ranks)),
        build_(build),
        file_(file),
        settings_(settings),
        wanted_(wanted_model(file, settings)) {}

  void run() {
    while (true) {
      wire::Reader message(ranks_->receive(0));
      const auto order = message.get<Order>();
      if (order == Order::quit) return;
      order < Order::run ? prepare(order, message) : work(order, message);
    }
  }

 private:
  void reply(const auto&... values) const { ranks_->send(0, wire::pack(std::string(), values...)); }

  // Rank 0 decides what follows from a failure here; that of a load it hears when it asks for the sizes.
  void prepare(Order order, wire::Reader& message) try {
    switch (order) {
      case Order::introduce:
        return reply(build_, digest_of(file_), host_name(), allowed_cpus());
      case Order::open:
        executable_.reset();
        add_own_device(hardware_ = {}, message.get<Seat>(), settings_);
        return reply(device().name(), device().description(), device().is_gpu(), hardware_.budgets[0].bytes,
                     hardware_.budgets[0].bytes_per_second);
      case Order::echo:
        return reply(message.get<wire::Bytes>());
      case Order::measure: {
        const Program program = program_of(message);
        return reply(device().measure(program, message.get<Capacity>()));
      }
      case Order::load:
        return load(message);
      default:
        if (!executable_) fail("{}", failure_);
        return reply(std::vector{executable_->bytes_of(Unit::page), executable_->bytes_of(Unit::window_page),
                                 executable_->bytes_of(Unit::state)});
    }
  } catch (const Error& error) {
    failure_ = error.what();
    if (order != Order::load) ranks_->send(0, wire::pack(failure_));
  }

  // A failure here ends the process, as the others may be waiting for it in the middle of a step.
  void work(Order order, wire::Reader& message) {
    if (!executable_) fail("{}", failure_);
    if (order == Order::run) return run_stage(message);
    if (order == Order::commit) {
      const auto sequence = message.get<int>();
      return executable_->commit(sequence, message.get<int>());
    }
    const auto unit = message.get<Unit>();
    const auto index = message.get<int>();
    if (order == Order::copy) return executable_->copy(unit, index, message.get<int>());
    if (order == Order::restore) return executable_->restore(unit, index, message.get<wire::Bytes>());
    wire::Bytes bytes(executable_->bytes_of(unit));
    executable_->save(unit, index, bytes);
    reply(bytes);
  }

  Device& device() const { return *hardware_.devices[0]; }

  Program program_of(wire::Reader& message, bool to_load = false) {
    wire::Reader origin(message.get<wire::Bytes>());
    const auto outline = origin.get<wire::Bytes>();
    Model& model = wanted_.drafted && outline == outline_of(*wanted_.drafted) ? *wanted_.drafted : wanted_.model;
    if (outline != outline_of(model)) fail("its cache types or its drafter differ from those of rank 0");
    if (to_load) calibrate_keys(model, file_, settings_.threads);
    const auto placement = origin.get<Placement>();
    return std::move(split_program(model, placement).programs[origin.get<Side>()]);
  }

  void load(wire::Reader& message) {
    executable_.reset();
    Program program = program_of(message, true);
    program.collective = link_ranks(ranks_);
    stages_.clear();
    for (const Stage& stage : program.stages) stages_.push_back({stage.imports, stage.exports, has_logits(stage)});
    exchange_.assign(program.values.size(), {});
    executable_ = device().load(std::move(program), message.get<Capacity>());
  }

  void run_stage(wire::Reader& message) {
    const auto stage = message.get<int>();
    const auto step = message.get<Step>();
    const auto wants_result = message.get<bool>();
    const auto& [imports, exports, has_result] = stages_.at(stage);
    for (const int id : imports) message.read(exchange_[id]);
    executable_->run(stage, step, exchange_);
    const StepResult result = has_result ? executable_->collect() : StepResult();
    if (exports.empty() && !wants_result) return;
    wire::Bytes answer = wire::pack(std::string());
    for (const int id : exports) wire::write(answer, exchange_[id]);
    if (wants_result) wire::write(answer, result);
    ranks_->send(0, answer);
  }

  std::shared_ptr<Ranks> ranks_;
  const std::string& build_;
  const ModelFile& file_;
  const LoadSettings& settings_;
  WantedModel wanted_;
  Hardware hardware_;
  std::unique_ptr<Executable> executable_;
  std::vector<Ports> stages_;
  Exchange exchange_;
  std::string failure_ = "nothing is loaded";
};

}  // namespace

void Cluster::follow(const ModelFile& file, const LoadSettings& settings) {
  Follower(ranks_, build_, file, settings).run();
}

}  // namespace hearth
