#pragma once

#include "engine/engine_settings.h"

namespace hearth {

using EngineOptions = EngineSettings;

struct Options;

// What holds for a command that answers requests, until a flag says otherwise.
void set_engine_defaults(bool serves, Options& options);

}  // namespace hearth
