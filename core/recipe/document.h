#pragma once

// YAML as a plain tree in which every value knows where it was written. Unlike yaml-cpp's nodes,
// these share nothing, so an override of one alias leaves the others alone.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace qat::schema {

inline constexpr size_t kMaxRecipeBytes = 1'000'000;

struct Node {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;     // If its parent is a map.
  std::string origin;  // "FILE:LINE" or "--set KEY=VALUE".
  std::string text;    // Of a scalar.
  std::vector<Node> children;

  // The entry of a map, or null.
  [[nodiscard]] const Node* find(std::string_view name) const;

  // On one line and cut short, for messages.
  [[nodiscard]] std::string describe() const;
};

inline constexpr size_t kMaxNesting = 32;

// Throws InputError if no recipe has that many bytes.
void require_recipe_size(uintmax_t bytes, const std::string& source_name);

// Expands aliases and merge keys, and puts keys in lower case. Throws InputError for bad syntax,
// for duplicate keys, and past the limits on size, nesting and aliases.
Node parse_document(std::string_view bytes, const std::string& source_name);

// The same for text that is in no file, all of which has the one origin.
Node parse_value(std::string_view text, const std::string& origin);

}  // namespace qat::schema
