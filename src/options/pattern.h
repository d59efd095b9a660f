#pragma once

#include <functional>
#include <string_view>

namespace hearth {

// Says whether a regular expression matches anywhere in a name. Fails if it is not one.
std::function<bool(std::string_view name)> to_pattern(std::string_view expression);

}  // namespace hearth
