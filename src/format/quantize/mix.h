#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/model_file.h"

namespace hearth {

// A name such as Q4_K_M stands for a choice of format per tensor, after llama.cpp's.
struct Mix {
  std::string_view name;
  int file_type;  // general.file_type
  WeightType usual;
  WeightType favoured;  // for about half of the value and down projections
  WeightType head;
};

// In any case; Q4_K and Q5_K mean their _M mixes.
std::optional<Mix> find_mix(std::string_view name);
std::string mix_names();

struct Recipe {
  Mix mix;
  bool pure = false;  // the usual format for every matrix
  std::optional<WeightType> head;
  std::optional<WeightType> embedding;
};

// By tensor name.
std::map<std::string, WeightType> choose_types(const ModelFile& model, const Recipe& recipe);

}  // namespace hearth
