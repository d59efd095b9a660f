#pragma once

#include "options/options.h"

// Each returns the exit status, or throws Error.
namespace hearth {

int run_command(const Options& options);
int llama_cli_command(const Options& options);
int llama_completion_command(const Options& options);
int serve_command(const Options& options);
int child_command(const Options& options);  // a model's process behind a router
int plan_command(const Options& options);
int bench_command(const Options& options);
int compare_command(const Options& options);
int perplexity_command(const Options& options);
int quantize_command(const Options& options);
int show_command(const Options& options);

// The whole program, given the name that it was started by and the arguments after that. Throws nothing.
int run_program(const std::filesystem::path& name, const std::vector<std::string>& arguments);

}  // namespace hearth
