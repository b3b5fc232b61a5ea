#pragma once

// Values that are made of other values.

#include <functional>
#include <optional>

#include "core/recipe/schema.h"

namespace qat::schema {

// `bind` gives the Value of a T. Null unsets the field.
template <class T, class Bind>
Value if_set(std::optional<T>& field, const Bind& bind) {
  T sample = {};
  const Value plain = bind(sample);
  return {.allowed = plain.allowed,
          .read =
              [&field, bind](const Node& node) {
                field.reset();
                return node.kind == Node::Kind::kNull || bind(field.emplace()).read(node);
              },
          .write = [&field, bind] { return field ? bind(*field).write() : "null"; },
          .hint = plain.hint};
}

// A map with these keys, whose own dotted key is `prefix`. Reading it throws InputError for a bad
// entry. It is written on one line, without the keys that are null or not in use.
Value map_of(const std::string& prefix, const std::function<Keys()>& keys);

}  // namespace qat::schema
