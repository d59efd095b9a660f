#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "model/cache_settings.h"

namespace hearth {

class Cluster;
class Neighbours;

constexpr int kAllLayers = std::numeric_limits<int>::max();

struct TensorRule {
  std::function<bool(std::string_view name)> matches;
  bool on_gpu = false;
};

enum class SplitMode : uint8_t { none, layer, tensor };

struct DrafterSettings {
  enum class Use : uint8_t {
    none,
    if_free,  // if it suits the model, and takes nothing from the plan that the model would have alone
    always,
  };

  Use use = Use::none;
  std::string source;           // as for open_model(); empty: the model's own file
  int gpu_layers = kAllLayers;  // of a small model
  int vocabulary = 65536;       // tokens in its trimmed head; 0: it has none
};

// What the user asked for. The plan chooses whatever is unset.
struct LoadSettings {
  // Positions in one sequence. 0: the trained length. Unset: that length, or less if `fit` needs the room.
  std::optional<int> context;
  int cache_tokens = 0;            // positions that all sequences hold together, if that is more than one context
  std::optional<int> step_tokens;  // unset: 2048 on a GPU and 512 on the CPU
  int step_outputs = 1;            // rows of logits in a step; raised to what sequences and guesses need
  int sequences = 1;               // running at once; the plan adds room for snapshots
  int most_sequences = 1;          // the plan makes room for up to this many where that costs little
  // Bytes of RAM for prefixes that leave the cache. Unset: half of what the plan leaves, and at most 8 GiB.
  std::optional<size_t> cache_ram = 0;
  int guesses = 0;          // drafted tokens in a span, if there is memory left for them
  int least_guesses = 0;    // that the plan must make room for
  bool embeddings = false;  // end before the head
  int threads = 0;          // 0: one for each physical core
  int prompt_threads = 0;   // for steps that hold a prompt; 0: as `threads`

  CacheSettings cache;
  RopeSettings rope;

  std::optional<int> gpu_layers;  // the head and the last N - 1 layers, or kAllLayers
  int cpu_moe_layers = 0;         // the experts of the first N layers, or of kAllLayers, stay on the CPU
  // Names such as "CUDA0", or "CPU" for a part of the CPU in a GPU's place. Unset: every GPU. Empty: the CPU alone.
  std::optional<std::vector<std::string>> devices;
  std::vector<TensorRule> tensor_rules;  // the first that matches one of an operation's weights places it
  bool cache_on_host = false;            // attention and recurrent state stay on the CPU
  std::optional<SplitMode> split_mode;   // unset: one device if that holds everything, and else the faster split
  std::vector<double> shares;            // of those devices; empty: by their memory
  std::optional<int> main_gpu;           // among them, where there is no split; unset: the one with most free memory
  bool stream = true;                    // long prompts may send the CPU's weights through the GPU

  bool fit = true;
  size_t fit_margin = size_t{256} << 20;  // bytes left free on a device
  int fit_context = 32768;                // fitting moves layers to the CPU rather than go below this

  DrafterSettings drafter;

  std::function<void(const std::string& line)> report;  // is told what the plan chose, in place of the log
  Neighbours* neighbours = nullptr;                     // behind a router
  Cluster* cluster = nullptr;                           // under an MPI launcher
};

}  // namespace hearth
