#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace hearth {

struct Tool;
struct ToolChoice;

// What a schema lets a value be.
struct ValueKinds {
  bool string = false, number = false, boolean = false, null = false, container = false;

  bool operator==(const ValueKinds&) const = default;
};

struct DeclaredTool {
  std::string name, description;
  std::string schema_text;
  jinja::Value schema;  // a dictionary

  ValueKinds kinds_of(std::string_view parameter) const;  // all, if the schema does not say
};

// A request's tools, checked and parsed.
class Toolset {
 public:
  static constexpr size_t kMaxTools = 4096;
  static constexpr size_t kMaxNameBytes = 256;

  Toolset() = default;
  explicit Toolset(std::span<const Tool> tools);

  Toolset callable(const ToolChoice& choice) const;  // fails if the choice cannot be met

  const DeclaredTool* find(std::string_view name) const;
  bool empty() const { return tools_.empty(); }
  auto begin() const { return tools_.begin(); }
  auto end() const { return tools_.end(); }

 private:
  std::vector<DeclaredTool> tools_;
};

// Undefined unless `object` is a dictionary with that key.
jinja::Value member(const jinja::Value& object, std::string_view key);

}  // namespace hearth
