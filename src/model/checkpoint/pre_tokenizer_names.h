#pragma once

#include <string>
#include <vector>

namespace hearth {

// The name in tokenizer.ggml.pre for the patterns by which a tokenizer.json splits text, in order. `whole_pieces` is
// its ignore_merges. Fails on patterns that have no name.
std::string pre_tokenizer_name(const std::vector<std::string>& patterns, bool whole_pieces);

// Stand for the two splitters that have no pattern in the file.
constexpr const char* kDigitsSplitter = "Digits";
constexpr const char* kByteLevelSplitter = "ByteLevel";

}  // namespace hearth
