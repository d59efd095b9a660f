#pragma once

#include <string>

#include "text/jinja/value.h"

// Tools for templates that would lose them, or some of their parameters.
namespace hearth {

// Describes a list of tools, and how to call them in the generic dialect, for a system message.
std::string tool_listing(const jinja::Value& tools);

// The same schema with a mark after each property's name, so that a template cannot take one for a keyword.
jinja::Value with_marked_names(const jinja::Value& schema);

// An object's schema in which each property has only one type and a description, which holds all the rest.
jinja::Value plain_schema(const jinja::Value& schema);

}  // namespace hearth
