#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace hearth {

// By tensor name, [matrices][columns]: in proportion to the mean square of the input that each column meets.
using Importance = std::map<std::string, std::vector<float>>;

// Reads what llama-imatrix writes, as GGUF or in its older format.
Importance read_importance(const std::filesystem::path& path);

}  // namespace hearth
