#pragma once

#include "options/options.h"

// Ollama's commands. Each returns the exit status, or throws Error.
namespace hearth {

int pull_command(const Options& options);
int push_command(const Options& options);
int list_command(const Options& options);
int ps_command(const Options& options);
int stop_command(const Options& options);
int remove_command(const Options& options);
int copy_command(const Options& options);
int create_command(const Options& options);
int ollama_show_command(const Options& options);
int ollama_run_command(const Options& options);

// What the OLLAMA_ variables say, and Ollama's defaults, as flags of `hearth serve`.
std::vector<std::string> flags_from_ollamas_variables();

}  // namespace hearth
