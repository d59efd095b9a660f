#include "text/grammar/schema/document.h"

#include <fmt/format.h>

#include "base/ascii.h"
#include "text/grammar/characters.h"
#include "text/grammar/scanner.h"

namespace hearth::grammar {
namespace {

constexpr size_t kMaxSchemaBytes = size_t{2} << 20;

Json parse(std::string_view text) {
  if (text.size() > kMaxSchemaBytes) fail("the JSON schema is larger than {} MiB", kMaxSchemaBytes >> 20);
  try {
    return jinja::from_json(trimmed(text));
  } catch (const Error& error) {
    fail("cannot read the JSON schema: {}", error.what());
  }
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const char next = text[0];
    text.remove_prefix(1);
    plain += next == '%' ? static_cast<char>(take_hexadecimal(text, 2).value_or('%')) : next;
  }
  return plain;
}

// One step of a JSON pointer.
const Json* step_into(const Json& value, std::string_view step) {
  if (value.is_list()) {
    const uint32_t index = Scanner{step}.take_count().value_or(kUnbounded);
    return index < value.as_list().size() ? &value.as_list()[index] : nullptr;
  }
  std::string key;
  for (Scanner text{step}; !text.rest.empty();)
    key += text.take("~1") ? "/" : text.take("~0") ? "~" : text.take_bytes(1);
  return member_of(value, key);
}

}  // namespace

const Json* member_of(const Json& object, std::string_view key) {
  return object.is(Json::Type::dict) ? object.as_dict().find(key) : nullptr;
}

Document::Document(std::string_view text) : root_(parse(text)) {}

void Document::index(const Json& value, Place place) {
  for (const std::string_view keyword : {"$id", "$anchor"}) {
    const Json* name = member_of(value, keyword);
    if (name == nullptr || !name->is_string()) continue;
    Scanner text{name->as_string()};
    if (keyword == "$anchor" || text.take("#")) {
      names_[{place.resource, std::string(text.rest)}] = &value;
    } else {
      place.resource = names_[{nullptr, std::string(text.take_until("#"))}] = &value;
    }
  }
  place.rank = places_.size();
  places_[&value] = place;
  const auto enter = [&](const Json& child, std::string_view step) {
    index(child, {&value, place.resource, std::string(step)});
  };
  if (value.is_list()) {
    for (size_t i = 0; i < value.as_list().size(); ++i) enter(value.as_list()[i], std::to_string(i));
  } else if (value.is(Json::Type::dict)) {
    for (const auto& [key, child] : value.as_dict()) enter(child, key.as_string());
  }
}

const Document::Place& Document::place_of(const Json& value) {
  if (places_.empty()) index(root_, {.resource = &root_});
  return places_[&value];
}

const Json& Document::resolve(const Json& schema, std::string_view reference) {
  const auto named = [&](const Json* resource, std::string_view name) {
    const auto found = names_.find({resource, std::string(name)});
    return found != names_.end() ? found->second : nullptr;
  };
  const Json* target = place_of(schema).resource;
  Scanner text{reference};
  if (const std::string_view address = text.take_until("#"); !address.empty()) target = named(nullptr, address);
  text.take("#");
  const std::string fragment = percent_decoded(text.rest);
  text.rest = fragment;
  if (target != nullptr && !fragment.empty() && fragment[0] != '/') target = named(target, fragment);
  while (target != nullptr && text.take("/")) target = step_into(*target, text.take_until("/"));
  if (target == nullptr) fail("{:.100?} is not in this schema", reference);
  return *target;
}

void Document::refuse(const Json& schema, std::string_view keyword, std::string_view cause) {
  std::string path;
  for (const Place* place = &place_of(schema); place->parent != nullptr; place = &place_of(*place->parent)) {
    path = fmt::format("/{:.60}{}", place->step, path);
  }
  throw Refusal(fmt::format("cannot enforce {} at {:?} of the JSON schema: {}", keyword, "#" + path, cause));
}

}  // namespace hearth::grammar
