#pragma once

#include <string>
#include <string_view>

namespace hearth {

class Metadata;

// Jinja source as it is, or that of the built-in template with this name. Fails on any other word.
std::string template_source(std::string_view source_or_name);

// The built-in template that suits a model's vocabulary and architecture, or empty.
std::string_view family_template_name(const Metadata& metadata);

}  // namespace hearth
