#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace hearth::jinja {

using Operator = Value (*)(const Value& left, const Value& right);

// One of + - * / // % ** ~ == != < <= > >= in, "not in"; or null.
Operator find_operator(std::string_view symbol);

Value attribute(const Value& object, std::string_view name);  // object.name: a method before an entry
Value item(const Value& object, const Value& key);            // object[key]: an entry before a method
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

Value elements(const Value& iterable);  // as a list
int64_t length(const Value& value);
Value repeat(const Value& sequence, int64_t times);

}  // namespace hearth::jinja
