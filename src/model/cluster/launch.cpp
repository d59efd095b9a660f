// Finding the launcher and the MPI plug-in, and leaving again.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/environment.h"
#include "base/log.h"
#include "model/cluster/cluster.h"
#include "model/cluster/protocol.h"

namespace hearth {
namespace {

// No rank can go on alone. The pause lets rank 0 tell its clients.
[[noreturn]] void give_up(int silent_rank) {
  log_error("rank {} has stopped or cannot be reached", silent_rank);
  std::this_thread::sleep_for(std::chrono::seconds(2));
  std::_Exit(1);
}

std::shared_ptr<Ranks> open_ranks() {
  const std::filesystem::path root = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  void* plugin = dlopen((root / "lib/libhearth_mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (plugin == nullptr) fail("an MPI launcher started this process, but the MPI plug-in does not load: {}", dlerror());
  return std::shared_ptr<Ranks>(reinterpret_cast<OpenRanks*>(dlsym(plugin, kOpenRanks))(give_up));
}

}  // namespace

std::unique_ptr<Cluster> Cluster::join(std::string build) {
  // As MPICH's launcher and Slurm say it, and as Open MPI's does.
  const std::string size = first_variable({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"});
  if (size.empty() || size == "1") return nullptr;
  std::shared_ptr<Ranks> ranks = open_ranks();
  if (std::to_string(ranks->size()) != size) fail("the launcher is not that of the MPI which Hearth was built with");
  return std::make_unique<Cluster>(std::move(ranks), std::move(build));
}

Cluster::Cluster(std::shared_ptr<Ranks> ranks, std::string build)
    : ranks_(std::move(ranks)), build_(std::move(build)) {}

Cluster::~Cluster() {
  try {
    for (int rank = 1; leads() && rank < ranks_->size(); ++rank) ranks_->send(rank, wire::pack(Order::quit));
  } catch (const std::exception& error) {
    log_error("{}", error.what());
  }
}

}  // namespace hearth
