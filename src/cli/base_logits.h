#pragma once

#include <span>
#include <vector>

#include "base/file.h"
#include "base/token.h"

// The file of llama-perplexity's --kl-divergence-base: "_logits_"; the window, the vocabulary and the number of windows
// as int32; every window's tokens; and a row for each scored token. A row is a float step, a float floor, and a uint16
// n for each token of the vocabulary (padded to an even count), whose log-probability is floor + step * n.
namespace hearth {

// A text cut into windows, of which the second halves are scored.
struct Windows {
  int length = 0;
  std::vector<Token> tokens;

  int count() const { return static_cast<int>(tokens.size() / length); }
  // The logits of this position, and of all later ones but the last, predict a scored token.
  int first_output() const { return length / 2; }
  int scored() const { return length - 1 - first_output(); }
};

class BaseLogitsWriter {
 public:
  BaseLogitsWriter(const std::filesystem::path& path, const Windows& windows, int vocabulary);

  void add_row(std::span<const float> logprobs);
  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
};

class BaseLogitsReader {
 public:
  explicit BaseLogitsReader(const std::filesystem::path& path);

  const Windows& windows() const { return windows_; }
  int vocabulary() const { return vocabulary_; }

  std::vector<float> next_row();  // log-probabilities

 private:
  File file_;
  Windows windows_;
  int vocabulary_ = 0;
  size_t offset_ = 0;
};

}  // namespace hearth
