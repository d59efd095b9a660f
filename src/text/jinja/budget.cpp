#include "text/jinja/budget.h"

#include <limits>

#include "base/error.h"
#include "text/jinja/value.h"

namespace hearth::jinja {
namespace {

constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

struct Account {
  Limits limits{kEndless, std::numeric_limits<int>::max(), kEndless, kEndless};
  int64_t steps = 0;
  int64_t memory = 0;
  int depth = 0;
};

constinit thread_local Account account;

void check_memory(int64_t more) {
  if (account.memory + more > account.limits.memory_bytes) {
    fail("it needs more than {} bytes of memory", account.limits.memory_bytes);
  }
}

}  // namespace

Budget::Budget(const Limits& limits) { account = {limits}; }

Budget::~Budget() { account = {}; }

void spend(size_t steps) {
  account.steps += static_cast<int64_t>(steps);
  if (account.steps > account.limits.steps) fail("it takes more than {} steps", account.limits.steps);
}

void check_string_size(size_t bytes) {
  if (bytes > static_cast<size_t>(account.limits.string_bytes)) {
    fail("it makes a text of more than {} bytes", account.limits.string_bytes);
  }
}

void check_list_size(size_t elements) {
  if (elements > static_cast<size_t>(account.limits.memory_bytes) / sizeof(Value)) {
    fail("it needs more than {} bytes of memory", account.limits.memory_bytes);
  }
}

Holding::Holding(size_t bytes) : bytes_(static_cast<int64_t>(bytes)) {
  check_memory(bytes_);
  account.memory += bytes_;
}

Holding::~Holding() { account.memory -= bytes_; }

Descent::Descent() {
  spend(1);
  if (account.depth >= account.limits.depth) fail("it goes more than {} levels deep", account.limits.depth);
  ++account.depth;
}

Descent::~Descent() { --account.depth; }

}  // namespace hearth::jinja
