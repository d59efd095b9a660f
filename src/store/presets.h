#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hearth {

struct PresetSetting {
  std::string key;
  std::string value;  // "true" for a key alone
  int line = 0;
};

struct Preset {
  std::string name;  // "*" is for all models, and takes the keys before any section too
  std::vector<PresetSetting> settings;
};

// llama-server's INI file. Sections of one name are joined. `text` has "\n" line ends; `origin` is for messages.
std::vector<Preset> parse_presets(std::string_view text, std::string_view origin);

}  // namespace hearth
