#include "format/metadata.h"

#include "base/error.h"

namespace hearth {
namespace {

template <class T>
using Elements = std::vector<T> MetadataValue::*;

template <class T>
std::span<const T> list_of(const Metadata& metadata, std::string_view key, Elements<T> elements, const char* kind) {
  const MetadataValue* value = metadata.find(key);
  if (value == nullptr) return {};
  if ((value->*elements).size() != value->size()) fail("the model's {} should hold {}s", key, kind);
  return value->*elements;
}

template <class T>
T scalar_of(const Metadata& metadata, std::string_view key, Elements<T> elements, const char* kind) {
  const MetadataValue* value = metadata.find(key);
  if (value == nullptr) fail("the model's metadata lacks {}", key);
  if ((value->*elements).size() != 1) fail("the model's {} should be one {}", key, kind);
  return (value->*elements).front();
}

MetadataValue texts_value(std::vector<std::string> values, bool is_array) {
  auto owner = std::make_shared<const std::vector<std::string>>(std::move(values));
  return {
      .type = ValueType::string, .is_array = is_array, .texts = {owner->begin(), owner->end()}, .text_owner = owner};
}

}  // namespace

const MetadataValue* Metadata::find(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

int64_t Metadata::integer(std::string_view key) const {
  return scalar_of(*this, key, &MetadataValue::integers, "integer");
}

int64_t Metadata::integer(std::string_view key, int64_t fallback) const { return has(key) ? integer(key) : fallback; }

float Metadata::number(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value != nullptr && value->integers.size() == 1) return static_cast<float>(value->integers.front());
  return static_cast<float>(scalar_of(*this, key, &MetadataValue::numbers, "number"));
}

float Metadata::number(std::string_view key, float fallback) const { return has(key) ? number(key) : fallback; }

bool Metadata::flag(std::string_view key, bool fallback) const {
  return has(key) ? scalar_of(*this, key, &MetadataValue::integers, "boolean") != 0 : fallback;
}

std::string_view Metadata::text(std::string_view key) const {
  return scalar_of(*this, key, &MetadataValue::texts, "string");
}

std::string_view Metadata::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? text(key) : fallback;
}

std::span<const int64_t> Metadata::integers(std::string_view key) const {
  return list_of(*this, key, &MetadataValue::integers, "integer");
}

std::span<const double> Metadata::numbers(std::string_view key) const {
  return list_of(*this, key, &MetadataValue::numbers, "floating-point number");
}

std::span<const std::string_view> Metadata::texts(std::string_view key) const {
  return list_of(*this, key, &MetadataValue::texts, "string");
}

void Metadata::set_integer(std::string_view key, int64_t value, ValueType type) {
  set(key, {.type = type, .integers = {value}});
}

void Metadata::set_number(std::string_view key, double value) {
  set(key, {.type = ValueType::f32, .numbers = {value}});
}

void Metadata::set_flag(std::string_view key, bool value) { set_integer(key, value ? 1 : 0, ValueType::boolean); }

void Metadata::set_text(std::string_view key, std::string value) { set(key, texts_value({std::move(value)}, false)); }

void Metadata::set_integers(std::string_view key, std::vector<int64_t> values, ValueType type) {
  set(key, {.type = type, .is_array = true, .integers = std::move(values)});
}

void Metadata::set_numbers(std::string_view key, std::vector<double> values) {
  set(key, {.type = ValueType::f32, .is_array = true, .numbers = std::move(values)});
}

void Metadata::set_texts(std::string_view key, std::vector<std::string> values) {
  set(key, texts_value(std::move(values), true));
}

void Metadata::set(std::string_view key, MetadataValue value) {
  entries_.insert_or_assign(std::string(key), std::move(value));
}

void Metadata::erase(std::string_view key) { entries_.erase(std::string(key)); }

void Metadata::rename(std::string_view from, std::string_view to) {
  const std::string target(to);
  if (auto node = entries_.extract(std::string(from))) set(target, std::move(node.mapped()));
}

}  // namespace hearth
