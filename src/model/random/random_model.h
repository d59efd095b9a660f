#pragma once

#include <string_view>

#include "format/model_file.h"

// Models with random weights that exist only in memory. Their vocabulary is a token for each byte, then
// <|im_start|>, <|im_end|> and filler.
namespace hearth {

// `description` is NAME[:TYPE][:small][:KEY=VALUE]: a published shape or a tiny one; a weight type, Q4_K_M or
// UD-Q4_K_M; and any changes to the metadata, such as block_count=6. NAME-MTP is a Qwen3.5 or 3.6 with its MTP block,
// and NAME-assistant the drafter of a Gemma 4 with the same description.
ModelFile random_model(std::string_view description, uint64_t seed = 1);

// Shapes of a few million weights that between them have every kind of layer: "tiny-llama", "tiny-gemma4-moe"...
std::vector<std::string> tiny_model_names();

// Where a row is no multiple of the type's block, that tensor gets a type with blocks of 32.
ModelFile tiny_model(std::string_view name, WeightType type, uint64_t seed = 1);

}  // namespace hearth
