#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/sampling_settings.h"
#include "model/settings.h"
#include "options/flags/bench.h"
#include "options/flags/cache.h"
#include "options/flags/chat.h"
#include "options/flags/drafting.h"
#include "options/flags/engine.h"
#include "options/flags/model.h"
#include "options/flags/perplexity.h"
#include "options/flags/quantize.h"
#include "options/flags/router.h"
#include "options/flags/run.h"
#include "options/flags/sampling.h"
#include "options/flags/server.h"
#include "store/hf.h"

namespace hearth {

// One bit each, so that a flag can name the commands that take it.
enum Command : uint16_t {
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
};

struct Flag;

// A flag to which `hearth bench` was given values to try in turn.
struct Sweep {
  const Flag* flag;
  std::vector<std::string> values;
};

// Everything that a command line and the environment said. A topic's rows and its struct are in options/flags/.
struct Options {
  std::vector<std::string> arguments;  // those that belong to no flag
  std::vector<std::string> notes;      // a line for each flag that was accepted and has no effect
  bool help = false;
  bool list_devices = false;
  LogLevel log_level = LogLevel::info;

  std::vector<ModelSource> models;  // only bench uses any but the last
  HfRequest hub;                    // without `repo`
  LoadSettings load;
  std::optional<int> batch_tokens;
  bool direct_io = false;

  CacheOptions cache;
  DraftingOptions drafting;
  EngineOptions engine;

  SamplingSettings sampling;
  AnswerOptions answer;
  int max_tokens = -1;
  TemplateOptions chat_template;

  RunOptions run;
  ServeOptions serve;
  RouterOptions router;
  BenchOptions bench;
  std::vector<Sweep> sweeps;
  PerplexityOptions perplexity;
  QuantizeOptions quantize;
};

// Reads the environment and then `arguments`, which win. Fails on a flag that is unknown, has a bad value, or would
// change results and is not built.
Options parse_options(Command command, std::span<const std::string> arguments);

// One for each combination of the sweeps' values; the first sweep varies slowest.
std::vector<Options> expand_sweeps(const Options& options);

// The flags that `command` takes, for --help.
std::string describe_flags(Command command);

}  // namespace hearth
