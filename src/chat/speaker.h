#pragma once

#include <cstdint>

namespace hearth {

enum class Speaker : uint8_t { system, user, assistant, tool };

}  // namespace hearth
