#include "cli/base_logits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/portable.h"

namespace hearth {
namespace {

constexpr std::string_view kMagic = "_logits_";
constexpr float kKeptRange = 16;  // below the likeliest token, as in llama.cpp

struct Header {
  int32_t window, vocabulary, windows;
};

struct RowScale {
  float step, floor;
};

size_t padded(size_t vocabulary) { return round_up<size_t>(vocabulary, 2); }

template <class T>
void write_values(AtomicFile& file, const T* values, size_t count) {
  file.write({reinterpret_cast<const char*>(values), count * sizeof(T)});
}

template <class T>
void read_values(const File& file, size_t& offset, T* values, size_t count) {
  file.read(offset, count * sizeof(T), reinterpret_cast<uint8_t*>(values));
  offset += count * sizeof(T);
}

}  // namespace

BaseLogitsWriter::BaseLogitsWriter(const std::filesystem::path& path, const Windows& windows, int vocabulary)
    : file_(path) {
  const Header header{windows.length, vocabulary, windows.count()};
  file_.write(kMagic);
  write_values(file_, &header, 1);
  write_values(file_, windows.tokens.data(), windows.tokens.size());
}

void BaseLogitsWriter::add_row(std::span<const float> logprobs) {
  const auto [least, most] = std::ranges::minmax(logprobs);
  const float floor = std::max(least, most - kKeptRange);
  const RowScale scale{(most - floor) / UINT16_MAX, floor};
  std::vector<uint16_t> levels(padded(logprobs.size()));
  std::ranges::transform(logprobs, levels.begin(), [&](float logprob) {
    return static_cast<uint16_t>(logprob > floor ? std::lrint((logprob - floor) / scale.step) : 0);
  });
  write_values(file_, &scale, 1);
  write_values(file_, levels.data(), levels.size());
}

BaseLogitsReader::BaseLogitsReader(const std::filesystem::path& path) : file_(path), offset_(kMagic.size()) {
  Header header{};
  if (file_.text().starts_with(kMagic) && file_.size() >= offset_ + sizeof header)
    read_values(file_, offset_, &header, 1);
  if (header.window < 4 || header.vocabulary < 1 || header.windows < 1) {
    fail("{} is not a file of logits, such as --kl-divergence-base writes", path.string());
  }
  windows_.length = header.window;
  vocabulary_ = header.vocabulary;
  const size_t row_bytes = sizeof(RowScale) + padded(vocabulary_) * sizeof(uint16_t);
  const size_t window_bytes = header.window * sizeof(Token) + windows_.scored() * row_bytes;
  if ((file_.size() - offset_) / window_bytes < static_cast<size_t>(header.windows)) {
    fail("{} is cut short: it should hold {} windows", path.string(), header.windows);
  }
  windows_.tokens.resize(static_cast<size_t>(header.window) * header.windows);
  read_values(file_, offset_, windows_.tokens.data(), windows_.tokens.size());
  if (std::ranges::any_of(windows_.tokens, [&](Token token) { return token < 0 || token >= vocabulary_; })) {
    fail("{} is damaged: it has a token outside its vocabulary", path.string());
  }
}

std::vector<float> BaseLogitsReader::next_row() {
  RowScale scale{};
  std::vector<uint16_t> levels(padded(vocabulary_));
  read_values(file_, offset_, &scale, 1);
  read_values(file_, offset_, levels.data(), levels.size());
  std::vector<float> logprobs(vocabulary_);
  for (int token = 0; token < vocabulary_; ++token) logprobs[token] = scale.step * levels[token] + scale.floor;
  return logprobs;
}

}  // namespace hearth
