#pragma once

#include <optional>
#include <string>

#include "device/kv_cache.h"

namespace hearth {

struct CacheSettings {
  CacheType keys = CacheType::f16;
  CacheType values = CacheType::f16;
};

// What is set replaces the file's value.
struct RopeSettings {
  std::optional<std::string> scaling;  // none, linear or yarn
  std::optional<float> factor;         // by which the context is stretched
  std::optional<float> base;
  std::optional<int> original_context;
  std::optional<float> beta_fast, beta_slow;
};

}  // namespace hearth
