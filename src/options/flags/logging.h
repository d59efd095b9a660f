#pragma once

#include <string>

#include "base/process.h"

namespace hearth {

struct LoggingOptions {
  std::string file;
  Colours colours = Colours::automatic;
  bool timestamps = false;
};

}  // namespace hearth
