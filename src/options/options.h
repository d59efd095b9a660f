#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/sampling_settings.h"
#include "model/settings.h"
#include "store/hf.h"

namespace hearth {

// One bit each, so that a flag can name the commands that take it.
enum Command : uint8_t { kRun = 1, kServe = 2, kBench = 4, kPerplexity = 8, kQuantize = 16, kShow = 32 };

struct ModelSource {
  std::string name;  // a path, "random:NAME[:TYPE]" or "owner/repo[:tag]"
  bool from_hub = false;
};

struct TemplateOptions {
  std::string source;     // Jinja; empty: the model's
  std::string variables;  // a JSON object, or empty
  std::optional<bool> thinking;
};

struct RunOptions {
  std::optional<std::string> prompt;
  std::string system_prompt;
  std::vector<std::string> stop;
  bool single_turn = false;
  bool conversation = true;
  bool display_prompt = true;
  bool ignore_eos = false;
  std::vector<LogitBias> biases;
};

struct ServeOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string alias;
  std::vector<std::string> api_keys;
  std::vector<std::string> cors_origins;
};

enum class BenchFormat : uint8_t { md, csv, json, jsonl };

struct BenchTest {
  int prompt = 0;
  int generated = 0;
};

struct BenchOptions {
  std::vector<int> prompts, generations, depths;  // empty: 512, 128 and 0
  std::vector<BenchTest> combined;
  int repetitions = 5;
  bool warm_up = true;
  bool ceilings = true;
  BenchFormat format = BenchFormat::md;
};

struct PerplexityOptions {
  std::string text_file;
  int chunks = -1;
  std::string base_file;  // logits to write, or with `compare` to read
  bool compare = false;
};

struct QuantizeOptions {
  bool requantize = false;
  bool pure = false;
  bool dry_run = false;
  std::string head_type, embedding_type;  // empty: the mix decides
};

struct Flag;

// A flag to which `hearth bench` was given values to try in turn.
struct Sweep {
  const Flag* flag;
  std::vector<std::string> values;
};

// Everything that a command line and the environment said.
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

  SamplingSettings sampling;
  int max_tokens = -1;
  TemplateOptions chat_template;

  RunOptions run;
  ServeOptions serve;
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
