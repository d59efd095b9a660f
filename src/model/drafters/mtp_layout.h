#pragma once

#include <string>

#include "format/model_file.h"

// Checkpoints and Ollama's older files keep Qwen's MTP block under "mtp.". llama.cpp's have it as one more layer.
namespace hearth {

// A file that has this tensor is taken to have the block.
constexpr const char* kMtpMarker = "mtp.pre_fc_norm_hidden.weight";

// "mtp.fc.weight" is "blk.N.nextn.eh_proj.weight", and "mtp.layers.0.X" is "blk.N.X". Any other name stays.
std::string name_as_layer(std::string_view name, int64_t layer);

// Adds a layer for drafting to those that the header counts.
void count_mtp_layer(Metadata& metadata);

// For Ollama's files. Leaves a damaged block where it is.
void move_mtp_block_to_layer(ModelFile& file);

}  // namespace hearth
