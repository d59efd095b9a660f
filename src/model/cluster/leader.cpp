// The other ranks' devices, as rank 0 sees them.
#include <fmt/format.h>
#include <chrono>
#include <deque>

#include "device/cpu/cpu_device.h"
#include "model/cluster/cluster.h"
#include "model/cluster/protocol.h"

namespace hearth {
namespace {

struct Peer {
  std::shared_ptr<Ranks> ranks;
  int rank;

  void tell(Order order, const auto&... arguments) const { ranks->send(rank, wire::pack(order, arguments...)); }

  wire::Reader hear() const {
    wire::Reader reply(ranks->receive(rank));
    if (const auto error = reply.get<std::string>(); !error.empty()) fail("rank {}: {}", rank, error);
    return reply;
  }

  wire::Reader ask(Order order, const auto&... arguments) const {
    tell(order, arguments...);
    return hear();
  }
};

class RemoteExecutable final : public Executable {
 public:
  // Does not wait for the weights, so that the ranks read theirs side by side.
  RemoteExecutable(Peer peer, const Program& program, const Capacity& capacity) : peer_(std::move(peer)) {
    for (const Stage& stage : program.stages)
      stages_.push_back({stage.imports, stage.exports, program.rank == 0 && has_logits(stage)});
    peer_.tell(Order::load, program.origin, capacity);
  }

  void run(int stage, const Step& step, Exchange& exchange) override {
    const auto& [imports, exports, has_result] = stages_[stage];
    wire::Bytes message = wire::pack(Order::run, stage, step, has_result);
    for (const int id : imports) wire::write(message, exchange[id]);
    peer_.ranks->send(peer_.rank, message);
    if (exports.empty() && !has_result) return;
    wire::Reader reply = peer_.hear();
    for (const int id : exports) reply.read(exchange[id]);
    if (has_result) results_.push_back(reply.get<StepResult>());
  }

  // In a tensor split, only rank 0's results are read.
  StepResult collect() override {
    if (results_.empty()) return {};
    StepResult result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

  void commit(int sequence, int kept_guesses) override { peer_.tell(Order::commit, sequence, kept_guesses); }
  void copy(Unit unit, int from, int to) override { peer_.tell(Order::copy, unit, from, to); }
  void restore(Unit unit, int index, std::span<const uint8_t> bytes) override {
    peer_.tell(Order::restore, unit, index, bytes.first(bytes_of(unit)));
  }
  void save(Unit unit, int index, std::span<uint8_t> bytes) override {
    std::ranges::copy(peer_.ask(Order::save, unit, index).get<wire::Bytes>(), bytes.begin());
  }

  size_t bytes_of(Unit unit) const override {
    if (sizes_.empty()) peer_.ask(Order::sizes).read(sizes_);
    return sizes_[static_cast<int>(unit)];
  }

 private:
  Peer peer_;
  std::vector<Ports> stages_;
  std::deque<StepResult> results_;
  mutable std::vector<size_t> sizes_;
};

class RemoteDevice final : public Device {
 public:
  RemoteDevice(Peer peer, wire::Reader& opened)
      : peer_(std::move(peer)),
        name_(fmt::format("{} of rank {}", opened.get<std::string>(), peer_.rank)),
        description_(opened.get<std::string>()),
        is_gpu_(opened.get<bool>()) {}

  std::string name() const override { return name_; }
  std::string description() const override { return description_; }
  bool is_gpu() const override { return is_gpu_; }
  std::shared_ptr<Collective> link() const override { return link_ranks(peer_.ranks); }

  Footprint measure(const Program& program, const Capacity& capacity) const override {
    return peer_.ask(Order::measure, program.origin, capacity).get<Footprint>();
  }

  std::unique_ptr<Executable> load(Program program, const Capacity& capacity) override {
    return std::make_unique<RemoteExecutable>(peer_, program, capacity);
  }

 private:
  Peer peer_;
  std::string name_, description_;
  bool is_gpu_;
};

// Half of the quickest round trip of a token's worth of bytes, to the slowest rank.
double time_link(const std::vector<Peer>& peers) {
  double slowest = 0;
  for (const Peer& peer : peers) {
    std::vector<double> trips(15);
    for (double& trip : trips) {
      const auto start = std::chrono::steady_clock::now();
      peer.ask(Order::echo, wire::Bytes(16 << 10));
      trip = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    slowest = std::max(slowest, std::ranges::min(trips) / 2);
  }
  return slowest;
}

}  // namespace

Hardware Cluster::find_hardware(const ModelFile& file, const LoadSettings& settings) {
  const uint64_t digest = digest_of(file);
  std::vector<Peer> peers;
  std::vector<std::pair<std::string, std::vector<int>>> places{{host_name(), allowed_cpus()}};
  for (int rank = 1; rank < ranks_->size(); ++rank) {
    wire::Reader reply = peers.emplace_back(Peer{ranks_, rank}).ask(Order::introduce);
    if (const auto build = reply.get<std::string>(); build != build_)
      fail("rank {} runs Hearth {}, and rank 0 runs {}", rank, build, build_);
    if (reply.get<uint64_t>() != digest) fail("rank {} has a different model file from rank 0", rank);
    auto& [host, cpus] = places.emplace_back();
    reply.read(host);
    reply.read(cpus);
  }
  const auto seat_of = [&](int rank) {
    const auto is_beside = [&](const auto& other) { return other.first == places[rank].first; };
    return Seat{static_cast<int>(std::count_if(places.begin(), places.begin() + rank, is_beside)),
                static_cast<int>(std::ranges::count_if(places, is_beside)),
                static_cast<int>(std::ranges::count(places, places[rank])), settings.threads, wants_gpu(settings)};
  };

  Hardware hardware;
  hardware.add(make_cpu_device(settings.threads), available_memory() / seat_of(0).ranks);
  add_own_device(hardware, seat_of(0), settings);
  if (!hardware.devices[kGpu]->is_gpu()) hardware.budgets[kHost].bytes /= 10;
  for (const Peer& peer : peers) {
    wire::Reader opened = peer.ask(Order::open, seat_of(peer.rank));
    auto device = std::make_shared<RemoteDevice>(peer, opened);
    const auto bytes = opened.get<size_t>();
    hardware.add(std::move(device), bytes, opened.get<double>());
  }
  std::string hosts = "ranks on";
  for (const auto& [host, cpus] : places) hosts += " " + host;
  hardware.time_link_with([peers](const std::vector<Side>& /*all*/) { return time_link(peers); }, hosts, settings);
  return hardware;
}

}  // namespace hearth
