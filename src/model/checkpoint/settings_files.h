#pragma once

#include <filesystem>

#include "format/metadata.h"

// A checkpoint's JSON files.
namespace hearth {

// config.json with dotted keys and without nulls. The keys of text_config are at the top, and older spellings of the
// RoPE settings are under rope_parameters.
Metadata read_config(const std::filesystem::path& folder);

// Adds the tokenizer.* keys for a head of `vocabulary` rows, and general.sampling.*.
void add_text_settings(const std::filesystem::path& folder, const Metadata& config, size_t vocabulary,
                       Metadata& metadata);

}  // namespace hearth
