#pragma once

#include <span>
#include <string_view>

namespace hearth {

struct ModelShape {
  std::string_view name;
  std::string_view architecture;
  int vocabulary, layers, context, width, mlp_width, heads, kv_heads, head_size;
  float rope_base, epsilon;
  // KEY=VALUE sets a key, where a list repeats over the layers. Any other word names an optional tensor that is there.
  std::string_view extras;
};

std::span<const ModelShape> published_shapes();
std::span<const ModelShape> tiny_shapes();

// Words like those of `extras` that hold for every shape of an architecture.
std::string_view common_extras(std::string_view architecture);

}  // namespace hearth
