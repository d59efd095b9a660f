#include "cli/commands.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "cli/version.h"
#include "device/cuda/cuda_device.h"

namespace hearth {
namespace {

struct CommandRow {
  std::string_view name;
  Command command;
  std::string_view arguments;  // beside flags
  std::string_view summary;
  int (*run)(const Options&);
};

constexpr CommandRow kCommands[] = {
    {"run", kRun, "[MODEL]", "Chat with a model in the terminal", run_command},
    {"serve", kServe, "[MODEL]", "Answer OpenAI and llama.cpp clients over HTTP", serve_command},
    {"bench", kBench, "[MODEL...]", "Time prompts and generation", bench_command},
    {"perplexity", kPerplexity, "[MODEL]", "Score a text, or compare with a base model's logits", perplexity_command},
    {"quantize", kQuantize, "[MODEL] [OUTPUT] TYPE", "Write a model as a smaller GGUF file", quantize_command},
    {"show", kShow, "[MODEL]", "Describe a model and its weights", show_command},
};

constexpr std::string_view kExamples = R"(
Examples:
  hearth run -hf ibm-granite/granite-4.0-350m
  hearth run -m model.gguf -st -p "What is the capital of France?"
  git diff | hearth run -m model.gguf -p "Write a commit message for this."
  hearth serve -hf unsloth/Qwen3.5-4B-GGUF:Q4_K_M --port 8080
  hearth bench -m model.gguf -p 512 -n 128 -d 0,4096

`hearth COMMAND --help` lists a command's flags, which are spelled as in llama.cpp.
)";

void print_overview() {
  fmt::print("Hearth runs language models on this machine.\n\nCommands:\n");
  for (const CommandRow& row : kCommands) fmt::print("  {:<12}{}\n", row.name, row.summary);
  fmt::print("{}", kExamples);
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

int dispatch(const CommandRow& row, std::span<const std::string> arguments) {
  const Options options = parse_options(row.command, arguments);
  set_log_level(options.log_level);
  if (options.help) {
    fmt::print("Usage: hearth {} {} [FLAGS]\n{}.\n\n{}", row.name, row.arguments, row.summary,
               describe_flags(row.command));
  } else if (options.list_devices) {
    print_devices();
  } else {
    for (const std::string& note : options.notes) log_info("{}", note);
    return row.run(options);
  }
  return 0;
}

int dispatch(std::span<const std::string> arguments) {
  const std::string first = arguments.empty() ? "--help" : arguments[0];
  if (const auto* row = std::ranges::find(kCommands, first, &CommandRow::name); row != std::end(kCommands)) {
    return dispatch(*row, arguments.subspan(1));
  }
  if (first == "--help" || first == "-h" || first == "help") {
    if (arguments.size() > 1) return dispatch(std::vector<std::string>{arguments[1], "--help"});
    print_overview();
  } else if (first == "--version" || first == "version") {
    fmt::print("hearth {} (build {}, commit {})\n", version().number, version().build, version().commit);
  } else if (first == "--list-devices") {
    print_devices();
  } else if (first.starts_with('-')) {
    fail("a command comes before the flags, as in: hearth run {} ...", first);
  } else {
    fail("'{}' is not a command; `hearth` alone lists them", first);
  }
  return 0;
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  try {
    const int status = dispatch(arguments);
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
