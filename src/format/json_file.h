#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace hearth {

// Fails, naming `source`, unless `text` is JSON of bounded depth.
nlohmann::json parse_json(std::string_view text, std::string_view source);

// For config.json and its kin. The error says if the file is missing, empty, a Git LFS pointer or a web page.
nlohmann::json read_json(const std::filesystem::path& path);

}  // namespace hearth
