#include "server/router/child.h"

#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "store/http.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// Both ends are one executable, so messages go as they lie in memory.
struct Message {
  ChildEvent::Kind kind;
  MemoryUse memory;
  int context = 0;
};

template <class T>
bool send_message(int socket, const T& message) {
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof message, MSG_NOSIGNAL)) == sizeof message;
}

template <class T>
bool receive_message(int socket, T& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof message, MSG_WAITALL)) == sizeof message;
}

[[noreturn]] void fail_to_start(int error) {
  fail("cannot start a process for the model: {}", std::generic_category().message(error));
}

// Two connected sockets.
struct Channel {
  static std::array<int, 2> open() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to_start(errno);
    return ends;
  }

  explicit Channel(std::array<int, 2> ends = open()) : ours(ends[0]), theirs(std::in_place, ends[1]) {}

  Descriptor ours;
  std::optional<Descriptor> theirs;
};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

class Process : public Child {
 public:
  explicit Process(const ChildOrder& order) : name_(order.name) {
    // Under one of llama.cpp's names, flags are read in its way.
    const char* program = std::string_view(program_invocation_short_name).starts_with("llama") ? "llama" : "hearth";
    std::vector<std::string> words{program, kChildCommand, "--host", Process::socket()}, variables;
    words.insert(words.end(), order.arguments.begin(), order.arguments.end());
    if (!order.hub_token.empty()) variables.push_back("HF_TOKEN=" + order.hub_token);  // the first of a name counts
    for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, control_.theirs->number(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log_.theirs->number(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log_.theirs->number(), STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Ctrl-C is for the router alone
    // That path stays this very program, even after an upgrade has replaced its file.
    const int error = posix_spawn(&id_, "/proc/self/exe", &actions, &attributes, pointers_to(words).data(),
                                  pointers_to(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail_to_start(error);
    control_.theirs.reset();
    log_.theirs.reset();
  }

  // Only now is its id given up, so kill() never meets another process.
  ~Process() override {
    Process::kill();
    waitpid(id_, nullptr, 0);
  }

  void admit(const Neighbours::Holdings& holdings) override { send_message(control_.ours.number(), holdings); }
  void kill() override { ::kill(id_, SIGKILL); }
  std::string socket() const override { return socket_; }

  size_t resident_bytes() const override { return number_in("statm", " ") * sysconf(_SC_PAGESIZE); }
  size_t progress() const override { return resident_bytes() + number_in("io", "rchar:") + number_in("io", "wchar:"); }

  void watch(const std::function<void(const ChildEvent&)>& on_event) {
    std::array<pollfd, 2> channels{{{log_.ours.number(), POLLIN}, {control_.ours.number(), POLLIN}}};
    while (channels[0].fd >= 0 || channels[1].fd >= 0) {
      if (poll(channels.data(), channels.size(), -1) < 0) continue;
      if (channels[0].revents != 0 && !pass_log_on()) channels[0].fd = -1;
      if (channels[1].revents == 0) continue;
      if (Message message{}; receive_message(channels[1].fd, message)) {
        on_event({message.kind, message.memory, message.context});
      } else {
        channels[1].fd = -1;
      }
    }
    siginfo_t end{};
    TEMP_FAILURE_RETRY(waitid(P_PID, id_, &end, WEXITED | WNOWAIT));
    folder_.reset();
    const bool by_signal = end.si_code != CLD_EXITED;
    if (by_signal)
      last_error_ = fmt::format("its process was ended by signal {} ({})", end.si_status, strsignal(end.si_status));
    on_event(
        {.kind = ChildEvent::Kind::exited,
         .exit_code = by_signal ? -end.si_status : end.si_status,
         .cause = last_error_.empty() ? fmt::format("its process exited with status {}", end.si_status) : last_error_});
  }

 private:
  // In one of the process's files in /proc. 0 once it has gone.
  size_t number_in(std::string_view file, std::string_view label) const try {
    return std::strtoull(text_between(read_file(fmt::format("/proc/{}/{}", id_, file)), label, "\n").c_str(), nullptr,
                         10);
  } catch (const Error&) {
    return 0;
  }

  bool pass_log_on() {
    constexpr std::string_view kError = "error: ", kWarning = "warning: ";
    std::array<char, 4096> bytes{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(log_.ours.number(), bytes.data(), bytes.size()));
    if (count <= 0) return false;
    unfinished_.append(bytes.data(), count);
    for (size_t end = 0; (end = unfinished_.find('\n')) != std::string::npos; unfinished_.erase(0, end + 1)) {
      const std::string_view line(unfinished_.data(), end);
      if (line.starts_with(kError)) last_error_ = line.substr(kError.size());
      if (line.starts_with(kWarning)) {
        log_warning("[{}] {}", name_, line.substr(kWarning.size()));
      } else if (!line.starts_with("listening on ")) {  // scripts take that line for the router's address
        log_info("[{}] {}", name_, line);
      }
    }
    return true;
  }

  std::string name_;
  std::optional<PrivateFolder> folder_{std::in_place};
  std::string socket_ = folder_->path() / "model.sock";
  Channel control_, log_;
  pid_t id_ = 0;
  std::string unfinished_, last_error_;
};

}  // namespace

PrivateFolder::PrivateFolder() {
  constexpr size_t kLongestParent = 80;  // a socket's whole path has room for 107 bytes
  const std::string parent = first_variable({"TMPDIR"});
  std::string name = (parent.empty() || parent.size() > kLongestParent ? "/tmp" : parent) + "/hearth-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot make {}: {}", name, std::generic_category().message(errno));
  path_ = name;
}

PrivateFolder::~PrivateFolder() {
  std::error_code gone;
  fs::remove_all(path_, gone);
}

std::shared_ptr<Child> start_child(const ChildOrder& order, std::function<void(const ChildEvent&)> on_event) {
  const auto process = std::make_shared<Process>(order);
  std::thread([process, on_event = std::move(on_event)] { process->watch(on_event); }).detach();
  return process;
}

RouterLink::RouterLink(const fs::path& socket) {
  if (!fs::is_socket("/proc/self/fd/0")) fail("only a router starts `hearth {}`", kChildCommand);
  prctl(PR_SET_NAME, "hearth");
  std::thread([socket] {
    pollfd router{STDIN_FILENO, POLLRDHUP};
    TEMP_FAILURE_RETRY(poll(&router, 1, -1));
    unlink(socket.c_str());
    rmdir(socket.parent_path().c_str());
    std::_Exit(0);
  }).detach();
}

void RouterLink::ask(ChildEvent::Kind question) {
  if (!send_message(STDIN_FILENO, Message{question}) || !receive_message(STDIN_FILENO, holdings_.emplace())) {
    fail("the router has gone");
  }
}

Neighbours::Holdings RouterLink::holdings() {
  if (!holdings_) ask(ChildEvent::Kind::asks_turn);
  return *holdings_;
}

void RouterLink::make_room() { ask(ChildEvent::Kind::asks_room); }

void RouterLink::announce(MemoryUse planned, int context) {
  send_message(STDIN_FILENO, Message{ChildEvent::Kind::planned, planned, context});
}

void RouterLink::announce_ready() { send_message(STDIN_FILENO, Message{ChildEvent::Kind::ready}); }

}  // namespace hearth
