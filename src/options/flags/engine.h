#pragma once

namespace hearth {

struct EngineOptions {};

}  // namespace hearth
