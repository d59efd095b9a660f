#include "server/router/fleet.h"

#include <random>

#include "scratch.h"

namespace hearth {
namespace {

using enum ChildEvent::Kind;
using testing::ElementsAre;

// A process that moves only when the test says so. It needs `size` of the machine's memory.
struct FakeChild : Child {
  void admit(const Neighbours::Holdings& holdings) override { others = holdings.planned.gpu_bytes; }
  void kill() override { is_killed = true; }
  size_t resident_bytes() const override { return 0; }
  size_t progress() const override { return 0; }
  std::string socket() const override { return std::to_string(number); }

  size_t number = 0;
  ChildOrder order;
  std::function<void(const ChildEvent&)> tell;
  std::optional<size_t> others;
  bool has_asked = false, is_ready = false, is_killed = false, is_gone = false;
};

class Fleets : public testing::Test {
 protected:
  static constexpr size_t kMemory = 10;

  void open(int most_loaded, size_t most_waiting = 100) {
    fleet_.emplace(FleetSettings{most_loaded, most_waiting, [this](const ChildOrder& order, auto tell) {
                                   const auto child = children_.emplace_back(std::make_shared<FakeChild>());
                                   child->number = children_.size() - 1;
                                   child->order = order;
                                   child->tell = std::move(tell);
                                   return child;
                                 }});
  }

  void TearDown() override {
    fleet_->unload([](const auto&, const auto&) { return true; });
    settle();
  }

  // A name's digit is its size, and "!" makes it fail to load.
  std::shared_ptr<Fleet::Lease> ask(const std::string& name, int context = 100) {
    return fleet_->request({.order = {name, {std::to_string(context)}}, .least_context = context});
  }

  static size_t size_of(const FakeChild& child) { return child.order.name[1] - '0'; }

  // Whether it had something to do.
  static bool step(FakeChild& child) {
    if (child.is_gone) return false;
    if (child.is_killed || child.order.name.ends_with('!')) {
      child.is_gone = true;
      child.tell({.kind = exited, .exit_code = 1, .cause = "a bad file"});
    } else if (!std::exchange(child.has_asked, true)) {
      child.tell({asks_turn});
    } else if (!child.others) {
      return false;
    } else if (*std::exchange(child.others, std::nullopt) + size_of(child) > kMemory) {
      child.tell({asks_room});
    } else {
      child.is_ready = true;
      child.tell({planned, {size_of(child)}, std::stoi(child.order.arguments[0])});
      child.tell({ready});
    }
    return true;
  }

  void settle() {
    for (size_t i = 0; i < children_.size();) i = step(*children_[i]) ? 0 : i + 1;
  }

  void use(const std::string& name, int context = 100) {
    const auto lease = ask(name, context);
    settle();
    ASSERT_TRUE(lease->wait_for({}));
  }

  std::vector<std::string> loaded() const {
    std::vector<std::string> names;
    for (const auto& [name, state] : fleet_->states()) {
      if (state.status == ModelStatus::loaded) names.push_back(name);
    }
    return names;
  }

  std::vector<std::shared_ptr<FakeChild>> children_;
  std::optional<Fleet> fleet_;
};

TEST_F(Fleets, TheLeastRecentlyUsedGivesWayToTheCountAndToMemory) {
  open(3);
  for (const char* name : {"a3", "b3", "c3", "a3", "d1"}) use(name);
  EXPECT_THAT(loaded(), ElementsAre("a3", "c3", "d1"));
  use("e9");
  EXPECT_THAT(loaded(), ElementsAre("d1", "e9"));
}

TEST_F(Fleets, ABusyModelStaysButCannotStarveTheNext) {
  open(1);
  auto first = ask("a1");
  const auto other = ask("b1");
  settle();
  const auto later = ask("a1");
  settle();
  EXPECT_TRUE(first->wait_for({}));
  EXPECT_FALSE(other->wait_for({}) || later->wait_for({}));
  first.reset();
  settle();
  EXPECT_TRUE(other->wait_for({}));
}

TEST_F(Fleets, AClientThatLeavesCostsNoModelItsPlace) {
  open(1);
  const auto first = ask("a1");
  auto other = ask("b1");
  settle();
  const auto later = ask("a1");
  other.reset();
  EXPECT_TRUE(later->wait_for({}));
  settle();
  EXPECT_THAT(loaded(), ElementsAre("a1"));
}

TEST_F(Fleets, AFailedLoadCostsNoModelItsPlace) {
  open(1);
  use("a1");
  const auto bad = ask("b1!");
  settle();
  EXPECT_THAT([&] { bad->wait_for({}); }, FailsWith("model 'b1!' failed to load: a bad file"));
  EXPECT_THAT(loaded(), ElementsAre("a1"));
  EXPECT_EQ(fleet_->states()["b1!"].exit_code, 1);
}

TEST_F(Fleets, OnlyALongerContextReloads) {
  open(4);
  for (const int context : {2048, 512, 2048, 4096, 2048}) use("a1", context);
  EXPECT_EQ(children_.size(), 2);
  EXPECT_EQ(fleet_->states()["a1"].context, 4096);
}

TEST_F(Fleets, AFullQueueRefusesOnlyThoseThatWouldWait) {
  open(1, 1);
  const auto first = ask("a1");
  EXPECT_THAT([&] { ask("a1"); }, FailsWith("server busy"));
  settle();
  EXPECT_TRUE(ask("a1")->wait_for({}));
}

TEST_F(Fleets, InAnyOrderOfEventsLimitsHoldAndEveryRequestIsServed) {
  open(2);
  std::mt19937 random(7);
  const std::vector<std::string> names{"a2", "b4", "c6", "d9", "e1"};
  std::list<std::pair<std::shared_ptr<Fleet::Lease>, int>> leases;  // with the context asked for
  for (int turn = 0; turn < 3000; ++turn) {
    const std::string& name = names[random() % names.size()];
    const int action = static_cast<int>(random() % 12), context = 100 << random() % 3;
    if (action < 2 && leases.size() < 8) leases.emplace_back(ask(name, context), context);
    if (action == 2 && !leases.empty())
      leases.erase(std::next(leases.begin(), static_cast<int>(random() % leases.size())));
    if (action == 3 && random() % 8 == 0) fleet_->unload([&](const auto& each, const auto&) { return each == name; });
    std::vector<FakeChild*> alive;
    for (const auto& child : children_) {
      if (!child->is_gone) alive.push_back(child.get());
    }
    if (action > 3 && !alive.empty()) step(*alive[random() % alive.size()]);

    size_t count = 0, memory = 0;
    for (const FakeChild* child : alive) {
      if (child->is_ready && !child->is_gone) ++count, memory += size_of(*child);
    }
    ASSERT_LE(count, 2);
    ASSERT_LE(memory, kMemory);
    for (const auto& [lease, asked] : leases) {
      if (!lease->wait_for({})) continue;
      const FakeChild& child = *children_[std::stoi(lease->socket())];
      ASSERT_FALSE(child.is_killed);
      ASSERT_GE(std::stoi(child.order.arguments[0]), asked);
    }
  }
  EXPECT_GT(children_.size(), 100);
  while (!leases.empty()) {
    settle();
    ASSERT_GT(leases.remove_if([](const auto& each) { return each.first->wait_for({}); }), 0);
  }
}

TEST(Times, AreReadAndWrittenAsGoDoes) {
  EXPECT_EQ(parse_keep_alive("300").count(), 300);
  EXPECT_EQ(parse_keep_alive("1h30m0.5s").count(), 5400.5);
  EXPECT_EQ(parse_keep_alive("250ms").count(), 0.25);
  EXPECT_EQ(parse_keep_alive("-0s").count(), 0);
  for (const char* text : {"-1", "-1m", "1e300"}) EXPECT_EQ(parse_keep_alive(text), kForever);
  for (const char* text : {"", "m", "5 m", "1h30", "nan", "--1", "3d"}) {
    EXPECT_THAT([&] { parse_keep_alive(text); }, FailsWith("is not a duration")) << text;
  }
  const std::pair<int64_t, const char*> durations[] = {
      {115'384'730'898, "1m55.384730898s"}, {69'191'131, "69.191131ms"}, {1'500, "1.5µs"}, {999, "999ns"},
      {3'600'000'000'000, "1h0m0s"},        {10'000'000'000, "10s"},     {0, "0s"}};
  for (const auto& [count, text] : durations) EXPECT_EQ(to_go_duration(std::chrono::nanoseconds(count)), text);
  EXPECT_EQ(to_rfc3339(from_rfc3339("2026-08-01T23:30:00.123456789-07:00")), "2026-08-02T06:30:00.000000Z");
}

}  // namespace
}  // namespace hearth
