#pragma once

namespace hearth {

struct DraftingOptions {};

}  // namespace hearth
