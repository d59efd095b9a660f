#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/model_file.h"
#include "format/quantize/importance.h"

namespace hearth {

// A name such as Q4_K_M stands for a choice of format per tensor, after llama.cpp's.
struct Mix {
  // Which value and down projections are favoured. `all` takes in the attention's output too, and `experts` means
  // all experts in their place.
  enum class Favour : uint8_t { half, first_eighth, all, experts };

  std::string_view name;
  int file_type;  // general.file_type
  WeightType usual;
  WeightType favoured;
  WeightType head;
  Favour favour = Favour::half;
  // For every tensor of a kind, in place of the above. The embedding is one that is not the head too.
  std::optional<WeightType> values, attention_output, embedding, queries_and_keys;
};

// In any case, or by its file type. Q3_K, Q4_K and Q5_K mean their _M mixes.
std::optional<Mix> find_mix(std::string_view name);
std::string mix_names();

struct TypeRule {
  std::function<bool(std::string_view name)> matches;
  WeightType type;
};

struct Recipe {
  Mix mix;
  bool pure = false;  // the usual format for every matrix
  std::optional<WeightType> head;
  std::optional<WeightType> embedding;
  std::vector<TypeRule> rules;  // for other matrices; the first that matches wins
  bool leave_head = false;      // in the format that it has
  Importance importance;
};

// By tensor name.
std::map<std::string, WeightType> choose_types(const ModelFile& model, const Recipe& recipe);

}  // namespace hearth
