#pragma once

#include <optional>
#include <string>

namespace hearth {

struct RouterOptions {
  std::string models_dir, presets_file;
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
  std::string part;  // that `show` prints alone
};

}  // namespace hearth
