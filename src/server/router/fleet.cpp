#include "server/router/fleet.h"

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "server/errors.h"

namespace hearth {
namespace {

constexpr int kLooksInAStall = 10;

}  // namespace

const char* name_of(ModelStatus status) {
  constexpr const char* kNames[] = {"unloaded", "loading", "loaded", "sleeping"};
  return kNames[static_cast<int>(status)];
}

bool Fleet::Resident::has_place_of(const Launch& other) const {
  return launch.order.name == other.order.name && launch.embeddings == other.embeddings;
}

bool Fleet::Resident::suits(const Launch& wanted) const {
  if (!has_place_of(wanted) || launch.id != wanted.id) return false;
  return launch.order == wanted.order ||
         (context >= wanted.least_context && (wanted.placement.empty() || wanted.placement == launch.placement));
}

Seconds Fleet::Resident::time_left(Clock::time_point now) const {
  return users > 0 ? keep_alive : keep_alive - Seconds(now - last_used);
}

Fleet::Lease::~Lease() { fleet_->release(*this); }

bool Fleet::Lease::wait_for(std::chrono::milliseconds time) {
  std::unique_lock lock(fleet_->mutex_);
  fleet_->changed_.wait_for(lock, time, [&] { return resident_ || !failure_.empty(); });
  if (!failure_.empty()) throw ApiError(500, failure_);
  return resident_ != nullptr;
}

Fleet::Fleet(FleetSettings settings) : settings_(std::move(settings)) {
  timer_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    while (!is_closing_) {
      Seconds soonest = std::chrono::hours(1);
      for (const auto& resident : residents_) {
        if (resident->is_working()) soonest = std::min(soonest, settings_.longest_stall / kLooksInAStall);
        if (resident->stage != Stage::loaded || resident->users > 0) continue;
        soonest = std::min(soonest, resident->time_left(Clock::now()));
      }
      if (changed_.wait_for(lock, soonest) == std::cv_status::timeout) schedule();
    }
  });
}

Fleet::~Fleet() {
  std::unique_lock lock(mutex_);
  is_closing_ = true;
  for (const auto& resident : residents_) stop(*resident, ModelStatus::unloaded, "the server is stopping");
  changed_.notify_all();
  changed_.wait(lock, [&] { return residents_.empty(); });
  lock.unlock();
  timer_.join();
}

std::shared_ptr<Fleet::Lease> Fleet::request(Launch launch, std::optional<Seconds> keep_alive) {
  auto lease = std::make_shared<Lease>();
  lease->fleet_ = this;
  lease->launch_ = std::move(launch);
  lease->keep_alive_ = keep_alive;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(lease.get());
  schedule();
  if (waiting_.size() > settings_.most_waiting) {
    throw ApiError(503, "server busy, please try again: too many requests wait for a model");
  }
  return lease;
}

std::shared_ptr<Fleet::Lease> Fleet::peek(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      residents_, [&](const auto& each) { return each->launch.order.name == name && each->stage == Stage::loaded; });
  if (found == residents_.end()) return nullptr;
  auto lease = std::make_shared<Lease>();
  lease->fleet_ = this;
  lease->counts_as_use_ = false;
  lease->resident_ = *found;
  lease->socket_ = (*found)->child->socket();
  ++(*found)->users;
  return lease;
}

void Fleet::load(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  Resident* there = find([&](const Resident& each) {
    return each.is_coming() ? each.has_place_of(launch) : each.stage == Stage::loaded && each.suits(launch);
  });
  (there ? *there : start(launch)).is_wanted_alone = true;
  changed_.notify_all();
}

void Fleet::unload(const std::function<bool(const std::string&, const std::string&)>& is_meant) {
  const std::scoped_lock lock(mutex_);
  for (const auto& resident : residents_) {
    if (!is_meant(resident->launch.order.name, resident->launch.id)) continue;
    resident->keep_alive = {};
    resident->is_wanted_alone = false;
  }
  for (const auto& [name, state] : past_) {
    if (state.status == ModelStatus::sleeping && is_meant(name, "")) set_status(name, ModelStatus::unloaded);
  }
  schedule();
}

std::map<std::string, ModelState> Fleet::states() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, ModelState> states = past_;
  for (const auto& resident : residents_) {
    ModelState& state = states[resident->launch.order.name];
    if (resident->is_coming() && state.context == 0) state = {ModelStatus::loading};
    if (resident->stage != Stage::loaded) continue;
    state.status = ModelStatus::loaded;
    state.memory += resident->memory;
    state.context = std::max(state.context, resident->context);
    state.time_left = std::max(state.time_left, resident->time_left(Clock::now()));
  }
  return states;
}

void Fleet::release(Lease& lease) {
  const std::scoped_lock lock(mutex_);
  waiting_.remove(&lease);
  if (lease.resident_) {
    --lease.resident_->users;
    if (lease.counts_as_use_) lease.resident_->last_used = Clock::now();
  }
  schedule();
}

void Fleet::on_event(Resident& resident, const ChildEvent& event) {
  using enum ChildEvent::Kind;
  const std::string name = resident.launch.order.name;
  if (event.kind == ready && settings_.on_ready) settings_.on_ready(name, resident.child->socket());
  const std::scoped_lock lock(mutex_);
  if (event.kind == exited) {
    on_exit(resident, event);
  } else if (resident.stage == Stage::stopping) {
    return;
  } else if (event.kind == planned) {
    resident.memory += event.memory;
    if (resident.context == 0) resident.context = event.context;  // a second plan is a drafter's
  } else if (event.kind == ready) {
    resident.stage = Stage::loaded;
    resident.last_used = Clock::now();
    set_status(name, ModelStatus::loaded);
  } else {
    resident.stage = Stage::asking;
    resident.wants_room = event.kind == asks_room;
  }
  schedule();
}

void Fleet::report_failure(const Resident& resident, const std::string& cause, int exit_code) {
  const std::string& name = resident.launch.order.name;
  const std::string failure = "model '" + name + (resident.is_coming() ? "' failed to load: " : "' crashed: ") + cause;
  log_warning("{}", failure);
  set_status(name, ModelStatus::unloaded);
  past_[name].exit_code = exit_code;
  for (Lease* lease : waiting_) {
    if (resident.is_coming() && lease->launch_.order == resident.launch.order) lease->failure_ = failure;
  }
}

void Fleet::on_exit(Resident& resident, const ChildEvent& event) {
  if (resident.stage != Stage::stopping) report_failure(resident, event.cause, event.exit_code);
  if (draining_ == &resident) draining_ = nullptr;
  residents_.remove_if([&](const auto& each) { return each.get() == &resident; });
}

// Requests for a loaded model go first, so that none is unloaded before it has served those that it was loaded for.
void Fleet::schedule() {
  for (const auto& resident : residents_) {
    if (!has_stalled(*resident)) continue;
    report_failure(*resident, "timed out: it has stopped making progress", -SIGKILL);
    resident->stage = Stage::stopping;
    resident->child->kill();
  }
  for (bool again = !is_closing_; again;) {
    waiting_.remove_if([&](Lease* lease) { return serve(*lease); });
    for (const auto& resident : residents_) {
      const auto waits_for_it = [&](const Lease* lease) { return resident->has_place_of(lease->launch_); };
      if (resident->stage == Stage::loaded && resident->users == 0 && resident->time_left(Clock::now()) <= Seconds()) {
        const bool sleeps = resident->keep_alive > Seconds();
        stop(*resident, sleeps ? ModelStatus::sleeping : ModelStatus::unloaded, sleeps ? "it is idle" : "on request");
      } else if (resident->stage == Stage::asking && !resident->is_wanted_alone &&
                 std::ranges::none_of(waiting_, waits_for_it)) {
        stop(*resident, ModelStatus::unloaded, "nobody waits for it");
      }
    }
    const Resident* before = std::exchange(draining_, admit_next());
    again = before != nullptr && before != draining_;
  }
  changed_.notify_all();
}

bool Fleet::has_stalled(Resident& resident) const {
  if (!resident.is_working() || Clock::now() - resident.last_look < settings_.longest_stall / kLooksInAStall) {
    return false;
  }
  resident.last_look = Clock::now();
  const size_t before = std::exchange(resident.progress, resident.child->progress());
  resident.looks_without_progress = resident.progress == before ? resident.looks_without_progress + 1 : 0;
  return resident.looks_without_progress >= kLooksInAStall;
}

// Whether the lease is settled.
bool Fleet::serve(Lease& lease) {
  if (!lease.failure_.empty()) return true;
  for (const auto& resident : residents_) {
    if (resident->stage != Stage::loaded || !resident->suits(lease.launch_)) continue;
    if (resident.get() == draining_) return false;
    ++resident->users;
    resident->keep_alive = lease.keep_alive_.value_or(resident->keep_alive);
    lease.resident_ = resident;
    lease.socket_ = resident->child->socket();
    return true;
  }
  try {
    if (!find([&](const Resident& each) { return each.is_coming() && each.has_place_of(lease.launch_); })) {
      start(lease.launch_);
    }
  } catch (const std::exception& error) {
    lease.failure_ = error.what();
  }
  return !lease.failure_.empty();
}

Fleet::Resident& Fleet::start(const Launch& launch) {
  const auto resident = std::make_shared<Resident>(Resident{.launch = launch, .keep_alive = launch.keep_alive});
  resident->child =
      settings_.start(launch.order, [this, self = resident.get()](const ChildEvent& event) { on_event(*self, event); });
  log_info("loading {}{}", launch.order.name, launch.embeddings ? " for embeddings" : "");
  set_status(launch.order.name, ModelStatus::loading);
  return *residents_.emplace_back(resident);
}

// Lets the first that asks go on, or clears its way. Gives the busy model that it has to wait for, if any.
Fleet::Resident* Fleet::admit_next() {
  Resident* next = find([](const Resident& each) { return each.stage == Stage::asking && each.wants_room; });
  if (!next) next = find([](const Resident& each) { return each.stage == Stage::asking; });
  const auto is_moving = [](const Resident& each) {
    return each.stage == Stage::loading || each.stage == Stage::stopping;
  };
  if (!next || find(is_moving)) return nullptr;
  Resident* victim = choose_victim(*next);
  if (victim && victim->users > 0) return victim;
  next->wants_room = false;
  if (victim) {
    stop(*victim, ModelStatus::unloaded, next->launch.order.name + " needs its place");
  } else {
    next->stage = Stage::loading;
    next->child->admit(holdings());
  }
  return nullptr;
}

Fleet::Resident* Fleet::choose_victim(const Resident& newcomer) const {
  std::vector<Resident*> loaded;
  for (const auto& resident : residents_) {
    if (resident->stage != Stage::loaded) continue;
    if (resident->has_place_of(newcomer.launch)) return resident.get();
    loaded.push_back(resident.get());
  }
  const bool is_full = settings_.most_loaded > 0 && std::ssize(loaded) >= settings_.most_loaded;
  if (loaded.empty() || (!is_full && !newcomer.wants_room)) return nullptr;
  // Among busy ones the choice holds, or each might keep getting new requests.
  return std::ranges::min(loaded, {}, [&](const Resident* each) {
    return std::tuple(each->users > 0, each->users > 0 && each != draining_, each->last_used);
  });
}

Neighbours::Holdings Fleet::holdings() const {
  Neighbours::Holdings holdings;
  for (const auto& resident : residents_) {
    if (resident->stage != Stage::loaded) continue;
    const size_t planned = resident->memory.host_bytes;
    holdings.planned += resident->memory;
    holdings.untouched_host_bytes += planned - std::min(planned, resident->child->resident_bytes());
  }
  return holdings;
}

void Fleet::stop(Resident& resident, ModelStatus status, std::string_view reason) {
  if (resident.stage == Stage::stopping) return;
  log_info("unloading {}: {}", resident.launch.order.name, reason);
  resident.stage = Stage::stopping;
  resident.child->kill();
  set_status(resident.launch.order.name, status);
}

void Fleet::set_status(const std::string& name, ModelStatus status) {
  past_[name] = {status == ModelStatus::sleeping ? status : ModelStatus::unloaded};
  if (settings_.on_status) settings_.on_status(name, status);
}

Fleet::Resident* Fleet::find(const std::function<bool(const Resident&)>& test) const {
  const auto found = std::ranges::find_if(residents_, [&](const auto& each) { return test(*each); });
  return found == residents_.end() ? nullptr : found->get();
}

}  // namespace hearth
