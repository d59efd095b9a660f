#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "chat/settings.h"
#include "engine/sampling_settings.h"
#include "model/settings.h"
#include "options/flags/bench.h"
#include "options/flags/compare.h"
#include "options/flags/drafting.h"
#include "options/flags/engine.h"
#include "options/flags/logging.h"
#include "options/flags/memory.h"
#include "options/flags/model.h"
#include "options/flags/perplexity.h"
#include "options/flags/plan.h"
#include "options/flags/quantize.h"
#include "options/flags/router.h"
#include "options/flags/run.h"
#include "options/flags/sampling.h"
#include "options/flags/server.h"
#include "store/hf.h"

namespace hearth {

// One bit each, so that a flag can name the commands that take it.
enum Command : uint32_t {
  kRun = 1 << 0,
  kServe = 1 << 1,
  kBench = 1 << 2,
  kPerplexity = 1 << 3,
  kQuantize = 1 << 4,
  kShow = 1 << 5,
  kPlan = 1 << 6,
  kCompare = 1 << 7,
  kPull = 1 << 8,
  kList = 1 << 9,
  kPs = 1 << 10,
  kStop = 1 << 11,
  kRemove = 1 << 12,
  kCopy = 1 << 13,
  kCreate = 1 << 14,
  kOllamaRun = 1 << 15,
  kOllamaShow = 1 << 16,
  kPush = 1 << 17,
};

struct Flag;

// A flag to which `hearth bench` was given values to try in turn.
struct Sweep {
  const Flag* flag;
  std::vector<std::string> values;
};

struct GivenFlag {
  const Flag* flag;
  std::vector<std::string> words;  // as they were typed
  std::string name, value;
};

// What a flag asks to have printed, in place of the command's work.
enum class Errand : uint8_t { none, help, version, devices, cached_models, bash_completion };

// Everything that a command line and the environment said. A topic's rows and its struct are in options/flags/.
struct Options {
  std::vector<std::string> arguments;  // those that belong to no flag
  std::vector<std::string> notes;      // a line for each flag that was accepted and has no effect
  std::vector<GivenFlag> given;        // on the command line
  Errand errand = Errand::none;
  LogLevel log_level = LogLevel::info;
  LoggingOptions logging;

  std::vector<ModelSource> models;  // only bench uses any but the last
  HfRequest hub;                    // without `repo`
  std::vector<KeyOverride> key_overrides;
  bool check_tensors = false;
  LoadSettings load;
  MemoryOptions memory;
  std::optional<int> batch_tokens;
  bool direct_io = false;

  DraftingOptions drafting;
  EngineOptions engine;

  SamplingSettings sampling;
  AnswerOptions answer;
  int max_tokens = -1;
  ChatSettings chat;

  RunOptions run;
  ServeOptions serve;
  RouterOptions router;
  OllamaOptions ollama;
  BenchOptions bench;
  std::vector<Sweep> sweeps;
  CompareOptions compare;
  PerplexityOptions perplexity;
  PlanOptions plan;
  QuantizeOptions quantize;
};

// Reads the environment and then `arguments`, which win. Fails on a flag that is unknown, has a bad value, or would
// change results and is not built.
Options parse_options(Command command, std::span<const std::string> arguments);

// One for each combination of the sweeps' values; the first sweep varies slowest.
std::vector<Options> expand_sweeps(const Options& options);

// The last use of the flag that has this spelling, or null.
const GivenFlag* last_given(const Options& options, std::string_view spelling);

}  // namespace hearth
