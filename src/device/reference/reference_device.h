#pragma once

#include "device/device.h"

namespace hearth {

// Plain scalar code on exactly decoded weights and unrounded activations: the oracle for the other devices.
std::unique_ptr<Device> make_reference_device();

}  // namespace hearth
