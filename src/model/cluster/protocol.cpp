#include "model/cluster/protocol.h"

#include "base/file.h"
#include "device/collective.h"
#include "device/noise.h"

namespace hearth {
namespace {

class RankLink final : public Collective {
 public:
  explicit RankLink(std::shared_ptr<Ranks> ranks) : ranks_(std::move(ranks)), inboxes_(ranks_->size()) {}

  bool shares_memory() const override { return false; }

  std::vector<const void*> exchange(const void* mine, std::span<const size_t> sizes) override {
    std::vector<std::span<uint8_t>> theirs;
    std::vector<const void*> shown;
    for (int rank = 0; rank < ranks_->size(); ++rank) {
      const size_t size = rank == ranks_->rank() ? 0 : sizes[rank];
      inboxes_[rank].resize(std::max(inboxes_[rank].size(), size));
      theirs.emplace_back(inboxes_[rank].data(), size);
      shown.push_back(rank == ranks_->rank() ? mine : inboxes_[rank].data());
    }
    ranks_->swap({static_cast<const uint8_t*>(mine), sizes[ranks_->rank()]}, theirs);
    return shown;
  }

  void abandon() override { ranks_->abandon(); }

 private:
  std::shared_ptr<Ranks> ranks_;
  std::vector<wire::Bytes> inboxes_;
};

}  // namespace

void add_own_device(Hardware& hardware, const Seat& seat, const LoadSettings& settings) {
  const std::vector<GpuInfo> gpus = seat.wants_gpu ? choose_gpus(find_gpus(), settings) : std::vector<GpuInfo>();
  if (gpus.empty()) {
    const int threads = seat.threads > 0 ? seat.threads : std::max(default_thread_count() / seat.ranks_on_cpus, 1);
    hardware.add(make_cpu_member(threads), available_memory() / 10 * 9 / seat.ranks);
    return;
  }
  GpuInfo gpu = gpus[seat.index % gpus.size()];
  gpu.free_bytes /= ceil_div<size_t>(seat.ranks, gpus.size());
  hardware.add(gpu);
}

uint64_t digest_of(const ModelFile& file) {
  constexpr int kSampledRows = 8;
  uint64_t digest = 0;
  const auto add = [&](const wire::Bytes& bytes) {
    digest =
        mix_bits(digest + std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  };
  for (const auto& [key, value] : file.metadata.entries())
    add(wire::pack(key, value.integers, value.numbers, value.texts.size()));
  for (const auto& [name, tensor] : file.tensors) {
    add(wire::pack(name, tensor.type, tensor.columns, tensor.rows, tensor.matrices));
    wire::Bytes row(tensor.row_bytes());
    const int64_t rows = tensor.rows * tensor.matrices;
    for (int64_t index = 0; index < rows; index += ceil_div<int64_t>(rows, kSampledRows)) {
      tensor.read_rows(index, 1, row.data());
      add(row);
    }
  }
  return digest;
}

std::string host_name() {
  const std::string line = read_file("/proc/sys/kernel/hostname");
  return line.substr(0, line.find('\n'));
}

std::shared_ptr<Collective> link_ranks(std::shared_ptr<Ranks> ranks) {
  return std::make_shared<RankLink>(std::move(ranks));
}

}  // namespace hearth
