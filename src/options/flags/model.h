#pragma once

#include <string>

namespace hearth {

struct ModelSource {
  std::string name;  // a path, "random:NAME[:TYPE]" or "owner/repo[:tag]"
  bool from_hub = false;
};

}  // namespace hearth
