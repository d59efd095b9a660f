#pragma once

#include <cstdint>

namespace hearth {

using Token = int32_t;

}  // namespace hearth
