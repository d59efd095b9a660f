// Finding the launcher and the MPI plug-in, and leaving again.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <chrono>

#include <csignal>
#include <cstdlib>
#include <cstring>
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

// A launcher kills every rank the moment that one dies, before rank 0 can tell its clients why. So the others work in a
// child, and what the launcher started outlives a failure for long enough. Returns in the child.
void leave_a_watcher() {
  const pid_t child = fork();
  if (child < 0) fail("cannot start a process: {}", std::strerror(errno));
  // A launcher passes these to every rank, and rank 0 needs the others until it has ended its answers.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
  if (child == 0) return void(prctl(PR_SET_PDEATHSIG, SIGKILL));
  int status = 0;
  waitpid(child, &status, 0);
  if (status != 0) std::this_thread::sleep_for(std::chrono::seconds(8));
  std::_Exit(status == 0 ? 0 : 1);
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
  if (first_variable({"PMI_RANK", "OMPI_COMM_WORLD_RANK"}) != "0") leave_a_watcher();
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
