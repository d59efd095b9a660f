#pragma once

#include <vector>

#include "device/step.h"

namespace hearth {

// The devices of a layer split work at the same time only on different pieces of a prompt.
struct Relay {
  int devices = 1;
  int least_piece = kPageTokens;  // that a device runs at full speed
};

// Steps that together do what `step` does, of which only the last has results; or none, if there is nothing to gain.
std::vector<Step> cut_for_relay(const Step& step, const Relay& relay);

}  // namespace hearth
