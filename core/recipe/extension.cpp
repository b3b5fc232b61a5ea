#include "core/recipe/extension.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/base/error.h"
#include "core/recipe/map_reader.h"

namespace qat::schema {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtendsKey = "extends";
// Top-level keys that start with this are only a place for anchors.
constexpr std::string_view kScratchPrefix = "x-";
constexpr int kMaxBases = 32;

class Extension {
 public:
  explicit Extension(const FileReader& read) : read_(read) {}

  Node parse(std::string_view bytes, const fs::path& source) {
    Node own = parse_document(bytes, source.string());
    if (own.kind != Node::Kind::kMap && own.kind != Node::Kind::kNull) {
      throw InputError("{}: the recipe is {}. It must be a map with model, data and phases",
                       own.origin, own.describe());
    }
    own.kind = Node::Kind::kMap;
    Node whole;
    if (const Node* bases = own.find(kExtendsKey)) {
      open_.push_back(source.lexically_normal());
      const bool list = bases->kind == Node::Kind::kList;
      for (const Node& base : list ? std::span(bases->children) : std::span(bases, 1)) {
        lay_over(whole, parse_base(base, source.parent_path()));
      }
      open_.pop_back();
    }
    std::erase_if(own.children, [](const Node& entry) {
      return entry.key == kExtendsKey || entry.key.starts_with(kScratchPrefix);
    });
    lay_over(whole, std::move(own));
    return whole;
  }

 private:
  Node parse_base(const Node& name, const fs::path& folder) {
    fs::path file;
    read_value(name, "", {kExtendsKey, path(file)});
    file = folder / file;
    if (std::ranges::count(open_, file.lexically_normal()) > 0) {
      throw InputError("{}: extends leads back to {}. Break the circle", name.origin,
                       file.string());
    }
    if (++bases_ > kMaxBases) {
      throw InputError("{}: extends leads through more than {} recipes. Use fewer", name.origin,
                       kMaxBases);
    }
    std::string bytes;
    try {
      bytes = read_(file);
    } catch (const InputError& error) {
      throw InputError("{}: extends: {}", name.origin, error.what());
    }
    return parse(bytes, file);
  }

  const FileReader& read_;
  std::vector<fs::path> open_;
  int bases_ = 0;
};

}  // namespace

void lay_over(Node& base, Node top, bool is_section) {
  const bool on_map = base.kind == Node::Kind::kMap;
  if (on_map && is_section && top.kind == Node::Kind::kNull) return;
  if (!on_map || top.kind != Node::Kind::kMap) {
    base = std::move(top);
    return;
  }
  std::erase_if(base.children, [&](const Node& entry) {
    const std::string_view rival = rival_of(entry.key);
    return !rival.empty() && top.find(rival) != nullptr;
  });
  const bool is_root = base.key.empty();
  base.origin = top.origin;
  for (Node& entry : top.children) {
    const auto under = std::ranges::find(base.children, entry.key, &Node::key);
    if (under == base.children.end()) {
      base.children.push_back(std::move(entry));
    } else {
      lay_over(*under, std::move(entry), is_root);
    }
  }
}

Node parse_extended(std::string_view bytes, const fs::path& source, const FileReader& read) {
  return Extension(read).parse(bytes, source);
}

}  // namespace qat::schema
