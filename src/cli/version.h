#pragma once

#include <string_view>

namespace hearth {

struct Version {
  std::string_view number;
  std::string_view commit;
  int build = 0;  // commits up to that one
};

Version version();

}  // namespace hearth
