#pragma once

#include "cli/compare/run.h"
#include "options/flags/compare.h"

namespace hearth::compare {

// Each server's speeds beside the first's, whether a gap is beyond the noise, and the settings that differ.
std::string report(const Run& run, CompareFormat format);

}  // namespace hearth::compare
