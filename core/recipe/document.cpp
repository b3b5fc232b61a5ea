#include "core/recipe/document.h"

#include <fmt/ranges.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/schema.h"

namespace qat::schema {
namespace {

// Far above any recipe. Aliases of aliases grow exponentially.
constexpr int64_t kMaxAliasedNodes = 10'000;
constexpr size_t kMaxKeysInMap = 1000;

constexpr std::string_view kMergeKey = "<<";

// Turns a line number into an origin.
using Locator = std::function<std::string(int line)>;

// yaml-cpp reads such lines as something else, or blames another line for them.
void check_characters(std::string_view text, const Locator& locate) {
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const auto is_control = [](unsigned char code) { return code < ' ' && code != '\t'; };
    if (std::ranges::any_of(line, is_control)) {
      throw InputError("{}: this is not text. A recipe is a YAML file", locate(number));
    }
    const std::string_view content = trim(line);
    if (content.empty() || content.starts_with('#')) continue;
    if (line[line.find_first_not_of(' ')] == '\t') {
      throw InputError("{}: this line is indented with a tab, which YAML forbids. Use spaces",
                       locate(number));
    }
    if (content.starts_with("\u00a0") || content.find(":\u00a0") != std::string_view::npos) {
      throw InputError("{}: this line has a no-break space. Retype its spaces", locate(number));
    }
    if (content.starts_with("```")) {
      throw InputError("{}: this line is a Markdown code fence. Remove it", locate(number));
    }
  }
}

// Inside braces, YAML reads `lr: 0,01` as `lr: 0` and then a key `01` with no value.
void check_for_decimal_comma(const Node& previous, const Node& entry) {
  const auto is_digit = [](unsigned char code) { return std::isdigit(code) != 0; };
  if (entry.kind == Node::Kind::kNull && !entry.key.empty() && is_digit(entry.key.front()) &&
      !previous.text.empty() && is_digit(previous.text.back())) {
    throw InputError(
        "{}: {} is '{},{}'. Write numbers with a decimal point and no comma, as in 0.5 or 10000",
        entry.origin, previous.key, previous.text, entry.key);
  }
}

// A map's own entries win over merged ones, and earlier merged ones over later.
void merge_into(Node& map, const Node& source) {
  if (source.kind == Node::Kind::kList) {
    for (const Node& item : source.children) merge_into(map, item);
    return;
  }
  if (source.kind != Node::Kind::kMap) {
    throw InputError("{}: << is {}; it must be the alias of a map, as in <<: *name", source.origin,
                     source.describe());
  }
  for (const Node& entry : source.children) {
    const std::string_view rival = rival_of(entry.key);
    const bool has_rival =
        !rival.empty() && map.find(rival) != nullptr && source.find(rival) == nullptr;
    if (map.find(entry.key) == nullptr && !has_rival) map.children.push_back(entry);
  }
}

void expand_merge_key(Node& map) {
  const Node* entry = map.find(kMergeKey);
  if (entry == nullptr) return;
  const Node source = *entry;
  std::erase_if(map.children, [](const Node& child) { return child.key == kMergeKey; });
  merge_into(map, source);
}

void add_entry(Node& map, Node key, Node entry) {
  entry.key = lower_case(key.text);
  // The key's line, since the value may start on a later one.
  entry.origin = std::move(key.origin);
  if (map.children.size() == kMaxKeysInMap) {
    throw InputError("{}: this map has more than {} keys. Give a recipe", entry.origin,
                     kMaxKeysInMap);
  }
  if (!map.children.empty()) check_for_decimal_comma(map.children.back(), entry);
  if (const Node* earlier = map.find(entry.key)) {
    throw InputError("{}: duplicate key '{}', which is also set at {}. Remove one of them",
                     entry.origin, entry.key, earlier->origin);
  }
  map.children.push_back(std::move(entry));
}

struct TreeSize {
  int64_t nodes = 0;
  size_t bytes = 0;

  void add(const Node& node) {
    ++nodes;
    bytes += node.key.size() + node.text.size();
    for (const Node& child : node.children) add(child);
  }
};

size_t depth_of(const Node& node) {
  size_t depth = 0;
  for (const Node& child : node.children) depth = std::max(depth, 1 + depth_of(child));
  return depth;
}

void require_shallow(size_t depth, const std::string& origin) {
  if (depth <= kMaxNesting) return;
  throw InputError("{}: lists and maps are nested more than {} deep. Check the brackets", origin,
                   kMaxNesting);
}

class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(Locator locate) : locate_(std::move(locate)), root_{.origin = locate_(1)} {}

  [[nodiscard]] const Node& root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma, yaml-cpp finds one empty document after another without moving on.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw YAML::ParserException(mark, "unexpected character");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.origin = origin_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    add({.kind = Node::Kind::kScalar, .origin = origin_of(mark), .text = text}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchored_.find(anchor);
    if (target == anchored_.end()) throw YAML::ParserException(mark, "an alias contains itself");
    Node copy = target->second;
    copy.origin = origin_of(mark);
    aliased_.add(copy);
    if (aliased_.nodes > kMaxAliasedNodes || aliased_.bytes > kMaxRecipeBytes) {
      throw InputError("{}: aliases expand to more than {} values or {} bytes. Use fewer",
                       copy.origin, kMaxAliasedNodes, kMaxRecipeBytes);
    }
    require_shallow(open_.size() + depth_of(copy), copy.origin);
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::kList, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::kMap, mark, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  // A list or map whose end is still to come.
  struct OpenNode {
    Node node;
    YAML::anchor_t anchor;
    std::optional<Node> pending_key;
  };

  [[nodiscard]] std::string origin_of(const YAML::Mark& mark) const {
    return locate_(mark.line + 1);
  }

  void open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back({{.kind = kind, .origin = origin_of(mark)}, anchor});
    require_shallow(open_.size(), open_.back().node.origin);
  }

  void close() {
    OpenNode closed = std::move(open_.back());
    open_.pop_back();
    expand_merge_key(closed.node);
    add(std::move(closed.node), closed.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchored_[anchor] = node;
    if (open_.empty()) {
      add_document(std::move(node));
      return;
    }
    OpenNode& parent = open_.back();
    if (parent.node.kind == Node::Kind::kList) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.pending_key) {
      add_entry(parent.node, std::move(*parent.pending_key), std::move(node));
      parent.pending_key.reset();
    } else {
      parent.pending_key = std::move(node);
    }
  }

  void add_document(Node node) {
    if (node.kind == Node::Kind::kNull) return;
    if (root_.kind != Node::Kind::kNull) {
      throw InputError(
          "{}: a second YAML document starts here. Check the indentation, and remove any ---",
          node.origin);
    }
    root_ = std::move(node);
  }

  Locator locate_;
  Node root_;
  std::vector<OpenNode> open_;
  std::map<YAML::anchor_t, Node> anchored_;
  TreeSize aliased_;
  int document_start_ = -1;
};

[[noreturn]] void reject_syntax(const YAML::Exception& error, std::string_view text,
                                const Locator& locate) {
  const std::vector<std::string_view> lines = split(text, '\n');
  // What is never closed is noticed only past the last line.
  int line = std::clamp(error.mark.line, 0, static_cast<int>(lines.size()) - 1);
  while (line > 0 && trim(lines[line]).empty()) --line;
  throw InputError(
      "{}: not valid YAML ({}) at or before '{:.80}'. Check the indentation, brackets and quotes, "
      "and that a space follows each colon",
      locate(line + 1), error.msg, trim(lines[line]));
}

Node parse(const std::string& text, const Locator& locate) {
  check_characters(text, locate);
  std::istringstream stream(text);
  TreeBuilder builder(locate);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    reject_syntax(error, text, locate);
  }
  return builder.root();
}

std::string flow_text(const Node& node) {
  const bool map = node.kind == Node::Kind::kMap;
  if (!map && node.kind != Node::Kind::kList) return node.text;
  std::vector<std::string> items;
  items.reserve(node.children.size());
  for (const Node& child : node.children) {
    items.push_back((map ? child.key + ": " : "") + flow_text(child));
  }
  return fmt::format("{}{}{}", map ? '{' : '[', fmt::join(items, ", "), map ? '}' : ']');
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  if (kind != Kind::kMap) return nullptr;
  const auto entry = std::ranges::find(children, name, &Node::key);
  return entry == children.end() ? nullptr : &*entry;
}

std::string Node::describe() const {
  constexpr size_t kMaxLength = 80;
  if (kind == Kind::kNull) return "empty";
  std::string line = flow_text(*this);
  std::ranges::replace(line, '\n', ' ');
  if (line.size() > kMaxLength) line = fmt::format("{:.{}}...", line, kMaxLength);
  return kind == Kind::kScalar ? fmt::format("'{}'", line) : line;
}

void require_recipe_size(uintmax_t bytes, const std::string& source_name) {
  if (bytes <= kMaxRecipeBytes) return;
  throw InputError("{}: this is larger than {} bytes, and so no recipe. A recipe is a YAML file",
                   source_name, kMaxRecipeBytes);
}

Node parse_document(std::string_view bytes, const std::string& source_name) {
  require_recipe_size(bytes.size(), source_name);
  return parse(normalize_text(bytes),
               [&](int line) { return fmt::format("{}:{}", source_name, line); });
}

Node parse_value(std::string_view text, const std::string& origin) {
  return parse(normalize_text(trim(text)), [&](int /*line*/) { return origin; });
}

}  // namespace qat::schema
