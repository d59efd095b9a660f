#pragma once

namespace hearth {

struct RouterOptions {};

}  // namespace hearth
