#include "cli/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/portable.h"
#include "cli/loading.h"
#include "cli/ollama/ollama.h"
#include "cli/recipes.h"
#include "cli/version.h"
#include "device/cuda/cuda_device.h"
#include "model/cluster/cluster.h"
#include "options/reference.h"
#include "server/router/child.h"
#include "store/catalogue.h"

namespace hearth {
namespace {

using Words = std::span<const std::string>;

struct CommandRow {
  std::string_view name;
  Command command;
  std::string_view arguments;  // beside flags
  std::string_view summary;    // empty: not listed
  int (*run)(const Options&);
};

int download_command(const Options& options) {
  fmt::print("{}\n", locate_model(named_model(options), options));
  return 0;
}

constexpr CommandRow kCommands[] = {
    {"run", kRun, "[MODEL]", "Chat with a model in the terminal", run_command},
    {"serve", kServe, "[MODEL]", "Answer clients over HTTP with one model, or with any on this machine", serve_command},
    {"plan", kPlan, "[MODEL]", "Say what fits and how fast it will be, before any download", plan_command},
    {"bench", kBench, "[MODEL...]", "Time prompts and generation", bench_command},
    {"compare", kCompare, "URL...", "Time OpenAI and Ollama servers against each other", compare_command},
    {"perplexity", kPerplexity, "[MODEL]", "Score a text, or compare with a base model's logits", perplexity_command},
    {"quantize", kQuantize, "[MODEL] [OUTPUT] TYPE", "Write a model as a smaller GGUF file", quantize_command},
    {"show", kShow, "[MODEL]", "Describe a model and its weights", show_command},
    {"pull", kPull, "MODEL", "Download a model", pull_command},
    {"push", kPush, "MODEL", "Upload a model of Ollama's store to its registry", push_command},
    {"list", kList, "[PREFIX]", "List the models on this machine", list_command},
    {"ps", kPs, "[PREFIX]", "List the models that a server has loaded", ps_command},
    {"stop", kStop, "MODEL", "Have a server unload a model", stop_command},
    {"rm", kRemove, "MODEL...", "Delete downloaded models", remove_command},
    {"cp", kCopy, "SOURCE DESTINATION", "Give a model a second name", copy_command},
    {"create", kCreate, "MODEL", "Make a model from a Modelfile", create_command},
    {kChildCommand, kServe, "", "", child_command},
    {"cli", kRun, "[MODEL]", "", llama_cli_command},
    {"completion", kRun, "[MODEL]", "", llama_completion_command},
    {"download", kShow, "[MODEL]", "", download_command},
};

// Where `ollama NAME` is not `hearth NAME`.
constexpr CommandRow kOllamaCommands[] = {
    {"serve", kServe, "", "Answer clients over HTTP with any model on this machine", serve_command},
    {"run", kOllamaRun, "MODEL [PROMPT]", "Chat with a model, which is pulled if it is absent", ollama_run_command},
    {"show", kOllamaShow, "MODEL", "Describe a model", ollama_show_command},
};

// llama-NAME and `llama NAME` are `hearth NAME`, but for these.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"server", "serve"}, {"client", "cli"}, {"complete", "completion"}, {"get", "download"}, {"ls", "list"}};

constexpr std::pair<Command, std::string_view> kLlamaPrograms[] = {
    {kServe, "llama-server"},          {kRun, "llama-cli"},
    {kRun, "llama-completion"},        {kBench, "llama-bench"},
    {kPerplexity, "llama-perplexity"}, {kQuantize, "llama-quantize"}};

constexpr std::string_view kExamples = R"(
Examples:
  hearth run -hf ibm-granite/granite-4.0-350m
  hearth run -m model.gguf -st -p "What is the capital of France?"
  git diff | hearth run -m model.gguf -p "Write a commit message for this."
  hearth serve -hf unsloth/Qwen3.5-4B-GGUF:Q4_K_M --port 8080
  hearth bench -m model.gguf -p 512 -n 128 -d 0,4096

`hearth COMMAND --help` lists a command's flags, which are spelled as in llama.cpp.
`hearth completions bash|zsh|fish` prints a script with which the shell completes them.
)";

std::vector<CommandName> listed_commands() {
  std::vector<CommandName> names;
  for (const CommandRow& row : kCommands) {
    if (row.summary.empty()) continue;
    names.push_back({row.name, row.summary, row.command});
    for (const auto& [command, program] : kLlamaPrograms) {
      if (command == row.command) names.back().programs.emplace_back(program);
    }
  }
  return names;
}

std::vector<CommandName> commands_of_all_names() {
  std::vector<CommandName> names = listed_commands();
  names.insert(names.end(), {{"ollama run", "", kOllamaRun}, {"ollama show", "", kOllamaShow}});
  return names;
}

void print_overview() {
  fmt::print("Hearth runs language models on this machine.\n\nCommands:\n");
  for (const CommandName& command : listed_commands()) fmt::print("  {:<12}{}\n", command.name, command.summary);
  fmt::print("{}", kExamples);
}

// Launchers read llama.cpp's two lines from standard error.
void print_version(std::string_view program) {
  if (program.starts_with("llama")) {
    fmt::print(stderr, "version: {} ({})\nbuilt with Hearth {}\n", version().build, version().commit, version().number);
  } else {
    fmt::print("hearth {} (build {}, commit {})\n", version().number, version().build, version().commit);
  }
}

void print_devices() {
  const GpuSurvey survey = find_gpus();
  for (const std::string& problem : survey.problems) log_warning("{}", problem);
  fmt::print("Available devices:\n{}", survey.usable.empty() ? "  (none)\n" : "");
  for (const GpuInfo& gpu : survey.usable) {
    fmt::print("  CUDA{}: {} ({} MiB, {} MiB free)\n", gpu.index, gpu.name, gpu.total_bytes >> 20,
               gpu.free_bytes >> 20);
  }
}

void print_cached_models() {
  std::vector<CatalogueEntry> entries = list_catalogue();
  std::erase_if(entries, [](const CatalogueEntry& entry) { return entry.shelf != Shelf::hub; });
  fmt::print("number of models in cache: {}\n", entries.size());
  for (size_t i = 0; i < entries.size(); ++i) fmt::print("{:4}. {}\n", i + 1, entries[i].name);
}

// Under an MPI launcher the command runs on rank 0, and the others lend it their devices.
int run_among_ranks(const CommandRow& row, Options options) {
  const bool loads = (row.command & (kRun | kServe | kBench | kPerplexity)) != 0;
  const std::unique_ptr<Cluster> cluster = loads ? Cluster::join(std::string(version().commit)) : nullptr;
  options.load.cluster = cluster.get();
  if (!cluster || cluster->leads()) return row.run(options);
  cluster->follow(open_named_model(options), expand_sweeps(options).front().load);
  return 0;
}

// Its clients see these contexts, and size their prompts by them.
void read_as_llama_cpp_does(Options& options) {
  if (std::optional<int>& context = options.load.context) context = round_up(*context, kLlamaContextStep);
  options.serve.shares_context = options.serve.shares_context.value_or(false);
  options.serve.stays_within_training = true;
}

// `call` is how the command was started, such as "hearth serve" or "llama-server".
int dispatch(const CommandRow& row, const std::string& call, Words arguments) {
  Options options = parse_options(row.command, arguments);
  options.ollama.is_called_ollama = call.starts_with("ollama ");
  if (call.starts_with("llama") && row.command != kPerplexity) read_as_llama_cpp_does(options);
  set_log_level(options.log_level);
  const LoggingOptions& logging = options.logging;
  set_log_style({logging.file, uses_colours(logging.colours, STDERR_FILENO), logging.timestamps});
  switch (options.errand) {
    case Errand::none:
      for (const std::string& note : options.notes) log_info("{}", note);
      if ((row.command & (kRun | kServe | kPlan)) != 0) apply_recipe(options);
      prepare_process(options.memory);
      return run_among_ranks(row, options);
    case Errand::help:
      fmt::print("Usage: {} {} [FLAGS]\n{}{}\n{}", call, row.arguments, row.summary, row.summary.empty() ? "" : ".\n",
                 describe_flags(row.command));
      break;
    case Errand::version:
      print_version(call);
      break;
    case Errand::devices:
      print_devices();
      break;
    case Errand::cached_models:
      print_cached_models();
      break;
    case Errand::bash_completion:
      fmt::print("{}", completion_script("bash", listed_commands()));
      break;
  }
  return 0;
}

const CommandRow* find_command(std::string_view name) {
  for (const auto& [synonym, meaning] : kSynonyms) name = name == synonym ? meaning : name;
  const auto* row = std::ranges::find(kCommands, name, &CommandRow::name);
  return row == std::end(kCommands) ? nullptr : row;
}

int dispatch_as_ollama(Words arguments) {
  std::vector<CommandRow> rows(std::begin(kOllamaCommands), std::end(kOllamaCommands));
  for (const char* name : {"pull", "push", "list", "ps", "stop", "rm", "cp", "create"})
    rows.push_back(*find_command(name));
  const std::string first = arguments.empty() ? "help" : arguments[0];
  const std::string name = first == "start" ? "serve" : first == "ls" ? "list" : first;
  if (const auto row = std::ranges::find(rows, name, &CommandRow::name); row != rows.end()) {
    std::vector<std::string> words = name == "serve" ? flags_from_ollamas_variables() : std::vector<std::string>();
    words.insert(words.end(), arguments.begin() + 1, arguments.end());
    return dispatch(*row, "ollama " + name, words);
  }
  if (first == "--version" || first == "-v") {
    fmt::print("ollama version is {}\n", kOllamaVersion);
  } else if (first == "help" && arguments.size() > 1) {
    return dispatch_as_ollama(std::vector<std::string>{arguments[1], "--help"});
  } else if (first == "help" || first == "--help" || first == "-h") {
    fmt::print("Hearth, standing in for Ollama.\n\nCommands:\n");
    for (const CommandRow& row : rows) fmt::print("  {:<12}{}\n", row.name, row.summary);
  } else {
    fail("Hearth does not stand in for `ollama {}`; `ollama` alone lists the commands", first);
  }
  return 0;
}

int dispatch(const std::string& program, Words arguments) {
  if (program == "ollama") return dispatch_as_ollama(arguments);
  constexpr std::string_view kLlamaPrefix = "llama-";
  if (program.starts_with(kLlamaPrefix)) {
    const CommandRow* row = find_command(program.substr(kLlamaPrefix.size()));
    if (row == nullptr) fail("Hearth does not stand in for {}", program);
    return dispatch(*row, program, arguments);
  }
  const std::string first = arguments.empty() ? "--help" : arguments[0];
  const std::string second = arguments.size() > 1 ? arguments[1] : "";
  if (const CommandRow* row = find_command(first)) return dispatch(*row, program + ' ' + first, arguments.subspan(1));
  if (first == "help" && second == "flags") {
    fmt::print("{}", flag_reference(commands_of_all_names()));
  } else if (first == "--help" || first == "-h" || first == "help") {
    if (!second.empty() && second[0] != '-') return dispatch(program, std::vector<std::string>{second, "--help"});
    print_overview();
  } else if (first == "completions") {
    fmt::print("{}", completion_script(second, listed_commands()));
  } else if (first == "--version" || first == "version") {
    print_version(program);
  } else if (first == "--list-devices") {
    print_devices();
  } else if (first.starts_with('-')) {
    fail("a command comes before the flags, as in: hearth run {} ...", first);
  } else {
    fail("'{}' is not a command; `{}` alone lists them", first, program);
  }
  return 0;
}

}  // namespace

int run_program(const std::filesystem::path& name, const std::vector<std::string>& arguments) {
  try {
    const int status = dispatch(name.filename().string(), arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error("{}", error.what());
  }
  return 1;
}

}  // namespace hearth
