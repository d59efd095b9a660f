#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "text/jinja/value.h"

namespace hearth::grammar {

using Json = jinja::Value;

// An error that already says where in the schema it lies.
class Refusal : public Error {
 public:
  using Error::Error;
};

// Null unless `object` is one and has the key.
const Json* member_of(const Json& object, std::string_view key);

// A parsed schema. A subschema is known by its address.
class Document {
 public:
  explicit Document(std::string_view text);
  Document(const Document&) = delete;

  const Json& root() const { return root_; }

  // What `reference`, found in `schema`, names. Fails unless that is in this document.
  const Json& resolve(const Json& schema, std::string_view reference);

  size_t rank(const Json& value) { return place_of(value).rank; }  // in the text

  [[noreturn]] void refuse(const Json& schema, std::string_view keyword, std::string_view cause);

 private:
  struct Place {
    const Json* parent = nullptr;
    const Json* resource = nullptr;  // where its references that start with # begin
    std::string step;                // from the parent
    size_t rank = 0;
  };

  const Place& place_of(const Json& value);
  void index(const Json& value, Place place);

  Json root_;
  std::map<const Json*, Place> places_;                               // made on first use, with names_
  std::map<std::pair<const Json*, std::string>, const Json*> names_;  // by resource, or null for an $id
};

}  // namespace hearth::grammar
