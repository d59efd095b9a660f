#pragma once

#include <chrono>
#include <cstdio>
#include <random>
#include <span>
#include <string>
#include <vector>

// How every program is timed at depth. Its arguments are MODEL TYPE THREADS PROMPT GENERATED DEPTH..., with the depths
// ascending, and it prints for each a line of the depth and the tokens a second of a prompt and of generation.
namespace hearth::bench {

struct DepthArguments {
  explicit DepthArguments(std::span<char*> words)
      : model(words[1]),
        type(words[2]),
        threads(std::stoi(words[3])),
        prompt(std::stoi(words[4])),
        generated(std::stoi(words[5])) {
    for (const char* word : words.subspan(6)) depths.push_back(std::stoi(word));
  }

  static constexpr int kLeastWords = 7;
  static constexpr int kWarmUp = 16;
  int context() const { return depths.back() + prompt + generated + 1; }

  std::string model, type;
  int threads, prompt, generated;
  std::vector<int> depths;
};

// skip_to(position) makes the cache that long without computing it, which would take minutes. feed(tokens) runs one
// step.
inline void time_depths(const DepthArguments& arguments, const auto& skip_to, const auto& feed) {
  std::mt19937 random;
  const auto rate = [&](int steps, int size) {
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < steps; ++step) {
      std::vector<int32_t> tokens(size);
      for (int32_t& token : tokens) token = static_cast<int32_t>(random() % 256);
      feed(tokens);
    }
    return steps * size / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  for (const int depth : arguments.depths) {
    skip_to(depth - DepthArguments::kWarmUp);
    rate(1, DepthArguments::kWarmUp);
    const double prompt = rate(1, arguments.prompt);
    rate(1, 1);
    std::printf("%d %.2f %.2f\n", depth, prompt, rate(arguments.generated, 1));
  }
}

}  // namespace hearth::bench
