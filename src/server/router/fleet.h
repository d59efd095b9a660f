#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "server/router/child.h"
#include "server/router/times.h"

// Which models are loaded. Models load one at a time, in the order asked for. One that must give way is the least
// recently used of the idle ones; a busy one is never stopped, but gets no new requests until it is idle.
namespace hearth {

// What a request needs of a model's process.
struct Launch {
  ChildOrder order;
  std::string id;           // changes with the model's files and flags
  bool embeddings = false;  // a model may be loaded once for those and once for text
  Seconds keep_alive = kForever;
  int least_context = 0;               // that a process started with other arguments must have
  std::vector<std::string> placement;  // those of the arguments that such a process must have too, if there are any
};

enum class ModelStatus : uint8_t { unloaded, loading, loaded, sleeping };

const char* name_of(ModelStatus status);

struct ModelState {
  ModelStatus status = ModelStatus::unloaded;
  std::optional<int> exit_code;  // if its last process failed
  MemoryUse memory;              // this and the rest are of a loaded one
  int context = 0;
  Seconds time_left{};
};

struct FleetSettings {
  int most_loaded = 0;  // 0: any number
  size_t most_waiting = 512;
  std::function<std::shared_ptr<Child>(const ChildOrder&, std::function<void(const ChildEvent&)>)> start = start_child;
  Seconds longest_stall = kForever;                                                  // of a load
  std::function<void(const std::string& name, ModelStatus)> on_status;               // must not call the fleet
  std::function<void(const std::string& name, const std::string& socket)> on_ready;  // before any request
};

class Fleet {
  struct Resident;

 public:
  // A place in the queue, and then the use of a process, which stays loaded as long as this exists.
  class Lease {
   public:
    ~Lease();

    bool wait_for(std::chrono::milliseconds time);  // whether it is granted; throws if the model failed to load
    const std::string& socket() const { return socket_; }

   private:
    friend class Fleet;

    Fleet* fleet_ = nullptr;
    Launch launch_;
    std::optional<Seconds> keep_alive_;
    std::shared_ptr<Resident> resident_;
    std::string socket_, failure_;
    bool counts_as_use_ = true;
  };

  explicit Fleet(FleetSettings settings);
  ~Fleet();  // ends every process, and waits for that; no lease may be left

  // A `keep_alive` replaces the launch's until the model is unloaded. Throws a 503 if too many wait.
  std::shared_ptr<Lease> request(Launch launch, std::optional<Seconds> keep_alive = {});
  // Null unless the model is loaded. Leaves its idle time running.
  std::shared_ptr<Lease> peek(const std::string& name);
  // Returns at once.
  void load(const Launch& launch);
  // As soon as they are idle. A sleeping model has no id.
  void unload(const std::function<bool(const std::string& name, const std::string& id)>& is_meant);

  std::map<std::string, ModelState> states() const;  // of all that were ever asked for

 private:
  using Clock = std::chrono::steady_clock;

  enum class Stage : uint8_t { starting, asking, loading, loaded, stopping };

  struct Resident {
    Launch launch;
    std::shared_ptr<Child> child;
    Stage stage = Stage::starting;
    bool wants_room = false;
    bool is_wanted_alone = false;  // load() asked for it, so it needs no waiting request
    MemoryUse memory;
    int context = 0;
    int users = 0;
    Clock::time_point last_used;
    Seconds keep_alive{};
    size_t progress = 0;  // of its load, at the last look
    int looks_without_progress = 0;
    Clock::time_point last_look;

    bool is_coming() const { return stage < Stage::loaded; }
    bool is_working() const { return stage == Stage::starting || stage == Stage::loading; }
    bool has_place_of(const Launch& other) const;
    bool suits(const Launch& wanted) const;
    Seconds time_left(Clock::time_point now) const;
  };

  void on_event(Resident& resident, const ChildEvent& event);
  void on_exit(Resident& resident, const ChildEvent& event);
  void release(Lease& lease);

  // With the mutex held.
  void schedule();
  bool has_stalled(Resident& resident) const;
  void report_failure(const Resident& resident, const std::string& cause, int exit_code);
  bool serve(Lease& lease);
  Resident& start(const Launch& launch);
  Resident* admit_next();
  Resident* choose_victim(const Resident& newcomer) const;
  Neighbours::Holdings holdings() const;
  void stop(Resident& resident, ModelStatus status, std::string_view reason);
  void set_status(const std::string& name, ModelStatus status);
  Resident* find(const std::function<bool(const Resident&)>& test) const;

  const FleetSettings settings_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Resident>> residents_;  // in the order started
  std::list<Lease*> waiting_;
  const Resident* draining_ = nullptr;  // busy, and in the way of the next to load
  std::map<std::string, ModelState> past_;
  bool is_closing_ = false;
  std::thread timer_;
};

}  // namespace hearth
