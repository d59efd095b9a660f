#pragma once

#include "options/options.h"

// Each returns the exit status, or throws Error.
namespace hearth {

int run_command(const Options& options);
int serve_command(const Options& options);
int bench_command(const Options& options);
int perplexity_command(const Options& options);
int quantize_command(const Options& options);
int show_command(const Options& options);

// The whole program, given the arguments after its name. Throws nothing.
int run_program(const std::vector<std::string>& arguments);

}  // namespace hearth
