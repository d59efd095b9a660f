#pragma once

#include <optional>
#include <string>

namespace hearth {

struct RouterOptions {
  std::string models_dir, presets_file;
  bool are_presets_foreign = false;  // from a repository, so they may name no file of this machine
  int stall_seconds = 0;
  int most_loaded = 4;
  int most_waiting = 512;
  int default_context = 0;
  bool autoload = true;
  std::optional<int> sleep_seconds;
};

// Of the commands that Hearth has from Ollama.
struct OllamaOptions {
  bool is_called_ollama = false;
  std::string host, key;
  bool insecure = false;
  std::string modelfile = "Modelfile", quantization;
  bool verbose = false, hide_thinking = false;
  std::string think, format, keep_alive;
  bool truncate = true;
  int dimensions = 0;
  std::string part;  // that `show` prints alone
};

}  // namespace hearth
