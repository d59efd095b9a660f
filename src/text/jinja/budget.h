#pragma once

#include <cstddef>
#include <cstdint>

// Templates come with downloaded files, so everything that one can make the program do is counted.
namespace hearth::jinja {

struct Limits {
  int64_t steps = 50'000'000;  // a step is a node of the template, an element of a list or 64 bytes of a string
  int depth = 1000;            // of nodes being evaluated, through every macro
  int64_t string_bytes = int64_t{64} << 20;   // of any one string, and so of the output
  int64_t memory_bytes = int64_t{512} << 20;  // of all values that are alive at once
};

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr int kMaxNesting = 200;  // of the source's blocks and expressions, and of lists and dictionaries

// Puts this thread under `limits` while it lives. Without one, nothing is limited.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

void spend(size_t steps);
inline void spend_on_bytes(size_t bytes) { spend(bytes / 64 + 1); }
void check_string_size(size_t bytes);
void check_list_size(size_t elements);

// Counts as memory in use while it lives.
class Holding {
 public:
  explicit Holding(size_t bytes);
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding();

 private:
  int64_t bytes_;
};

// Counts as one level of depth, and costs one step.
class Descent {
 public:
  Descent();
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent();
};

}  // namespace hearth::jinja
