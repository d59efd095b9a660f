#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/neighbours.h"

// A model's process: this program again, as a server of one model on a Unix socket that only this user can reach. Its
// standard input is a socket to the router. Over that it asks for room, and when that closes it exits.
namespace hearth {

inline constexpr const char* kChildCommand = "serve-child";

// Only its maker's user may enter it. Removed with all that it holds.
class PrivateFolder {
 public:
  PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

struct ChildEvent {
  // asks_turn and asks_room are answered with Child::admit(). `exited` is always the last.
  enum class Kind : uint8_t { asks_turn, asks_room, planned, ready, exited };

  Kind kind;
  MemoryUse memory;   // planned
  int context = 0;    // planned
  int exit_code = 0;  // exited: the negative number of a signal, if one ended it
  std::string cause;  // exited
};

struct ChildOrder {
  std::string name;  // for the log
  std::vector<std::string> arguments;
  std::string hub_token;  // a secret, so it goes in the environment

  bool operator==(const ChildOrder&) const = default;
};

// The router's end. No call waits.
class Child {
 public:
  virtual ~Child() = default;

  virtual void admit(const Neighbours::Holdings& holdings) = 0;
  virtual void kill() = 0;
  virtual size_t resident_bytes() const = 0;
  virtual size_t progress() const = 0;  // changes as it reads, writes or fills memory
  virtual std::string socket() const = 0;
};

// `on_event` is called on a thread of the child's own, which also passes its log on.
std::shared_ptr<Child> start_child(const ChildOrder& order, std::function<void(const ChildEvent&)> on_event);

// The child's end.
class RouterLink : public Neighbours {
 public:
  // From now on the process ends with the router, however that ends, and takes the socket's folder with it.
  explicit RouterLink(const std::filesystem::path& socket);

  Holdings holdings() override;
  void make_room() override;
  void announce(MemoryUse planned, int context) override;
  static void announce_ready();

 private:
  void ask(ChildEvent::Kind question);

  std::optional<Holdings> holdings_;
};

}  // namespace hearth
