#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

enum class CompareFormat : uint8_t { md, csv, json };

struct CompareOptions {
  std::vector<std::string> models, api_keys;  // for each URL
  std::vector<int> concurrencies;             // empty: 1 and 4
  int prompt_words = 300;
  std::string text;  // that prompts are taken from; empty: they are made up
  int tokens = 128;
  int rounds = 5;
  std::optional<int> seed;
  bool own_sampling = false;  // leaves sampling to each server's defaults
  bool unload = false;
  std::string save_file;
  CompareFormat format = CompareFormat::md;
};

}  // namespace hearth
