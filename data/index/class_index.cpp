#include "data/index/class_index.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_list.h"
#include "data/index/lists/column_names.h"
#include "data/index/lists/text_file.h"
#include "data/index/spelling.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

using Json = nlohmann::json;

// docs/data.md states these.
constexpr int kMaxDepth = 8;
constexpr size_t kMaxYamlBytes = size_t{1} << 20U;

constexpr std::array kKeysOfClasses = {"id2label",   "label_names",  "class_names",
                                       "classes",    "names",        "labels",
                                       "categories", "class_to_idx", "label2id"};

[[noreturn]] void reject(const fs::path& list, std::string_view problem) {
  throw InputError(
      R"({}: {}. Write the classes in the model's order, as in ["cat", "dog"] or {{"0": "cat", "1": "dog"}})",
      list.string(), problem);
}

void require_shallow(const fs::path& list, int depth) {
  if (depth > kMaxDepth) reject(list, fmt::format("it is nested more than {} deep", kMaxDepth));
}

// Reads what Keras, Hugging Face, torchvision's class_to_idx and people write.
class IndexReader {
 public:
  explicit IndexReader(const fs::path& list) : list_(list) {}

  std::vector<Reading> read(Json whole) {
    const Json classes = unwrapped(std::move(whole));
    for (const auto& [key, value] : classes.items()) add(classes.is_object() ? key : "", value);
    return readings();
  }

 private:
  static Json unwrapped(Json whole) {
    for (const char* key : kKeysOfClasses) {
      if (whole.contains(key) && whole[key].is_structured()) return std::move(whole[key]);
    }
    return whole;
  }

  // -1 if it is none. Numbers that were keys once are strings.
  static int64_t number_in(const Json& value) {
    if (value.is_number_integer()) return value;
    return value.is_string() ? class_number(value.get<std::string>()) : -1;
  }

  // Of a class that is an object. -1 if its id is no number.
  static std::optional<int64_t> number_among(const Json& fields) {
    for (const char* name : {"id", "index"}) {
      if (fields.contains(name)) return number_in(fields[name]);
    }
    for (const auto& [name, value] : fields.items()) {
      if (names_a_number(name) && number_in(value) >= 0) return number_in(value);
    }
    return std::nullopt;
  }

  void add(const std::string& key, const Json& value) {
    int64_t number = key.empty() ? std::ssize(classes_) : class_number(key);
    std::vector<std::string> names;
    if (value.is_number_integer() || (number < 0 && number_in(value) >= 0)) {
      names = {key.empty() ? value.dump() : key};
      if (!key.empty()) number = number_in(value);
    } else if (value.is_object()) {
      number = number_among(value).value_or(number);
      for (const char* field : {"name", "label", "class"}) {
        if (value.contains(field) && value[field].is_string() &&
            (names.empty() || number_in(value[field]) < 0))
          names.push_back(value[field]);
      }
    } else if (value.size() == 2 && value[0].is_number_integer() && value[1].is_string()) {
      number = value[0];
      names = {value[1].get<std::string>()};
    } else if (std::ranges::all_of(value, &Json::is_string)) {
      names.assign(value.begin(), value.end());
    }
    // JSON's keys have no order, and sorted WordNet IDs are that of ImageNet's models.
    if (number < 0 && is_wordnet_id(key)) {
      number = std::ssize(classes_);
      names.insert(names.begin(), key);
    }
    for (std::string& name : names) name = printable(plain_spelling(name));
    std::erase(names, "");
    if (names.empty() || number < 0)
      reject(list_,
             fmt::format("'{:.80}' is no class with a number", key.empty() ? value.dump() : key));
    if (!classes_.emplace(number, std::move(names)).second)
      reject(list_, fmt::format("two classes have the number {}", number));
  }

  [[nodiscard]] std::vector<Reading> readings() const {
    std::vector<Reading> all(3);
    for (const auto& [number, names] : classes_) {
      if (number != classes_.begin()->first + std::ssize(all[0]))
        reject(list_, fmt::format("no class has the number {}", number - 1));
      all[0].push_back({names.front()});
      all[1].push_back({names.back()});
      all[2].push_back({std::to_string(number)});
    }
    return all;
  }

  const fs::path& list_;
  std::map<int64_t, std::vector<std::string>> classes_;
};

std::optional<Json> from_json(const fs::path& list, const std::string& text) {
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    require_shallow(list, depth);
    return true;
  };
  Json whole = Json::parse(text, limit_depth, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!whole.is_structured()) return std::nullopt;
  return whole;
}

class YamlConverter {
 public:
  // Only aliases can unfold to more than twice the text.
  YamlConverter(const fs::path& list, const std::string& text)
      : list_(list), room_(2 * std::ssize(text)) {
    if (text.size() > kMaxYamlBytes)
      reject(list, fmt::format("it is no JSON, and past YAML's limit of {} bytes", kMaxYamlBytes));
    // yaml-cpp scans all brackets before it looks at their depth. Names may hold a few open ones.
    constexpr int kMostInNames = 100;
    int open = 0;
    for (const char letter : text) {
      if (letter == '[' || letter == '{') require_shallow(list, ++open - kMostInNames);
      if (letter == ']' || letter == '}') open = std::max(open - 1, 0);
    }
  }

  Json convert(const YAML::Node& node, int depth = 0) {
    require_shallow(list_, depth);
    const std::string text = text_of(node);
    if (node.IsScalar()) {
      // YAML would cut one of Python's tuples at its commas.
      if (node.Tag() == "?" && text.starts_with('(') && text.find(')') == std::string::npos)
        reject(list_, fmt::format("'{:.80}' is no class", printable(text)));
      const int64_t number = class_number(text);
      return node.Tag() == "?" && std::to_string(number) == text ? Json(number) : Json(text);
    }
    Json value;
    for (const auto& entry : node) {
      if (node.IsSequence()) {
        value.push_back(convert(entry, depth + 1));
      } else if (const std::string key = text_of(entry.first);
                 !value.emplace(key, convert(entry.second, depth + 1)).second) {
        reject(list_, fmt::format("'{:.80}' is there twice", printable(key)));
      }
    }
    return value;
  }

 private:
  std::string text_of(const YAML::Node& node) {
    room_ -= 1 + std::ssize(node.Scalar());
    if (room_ < 0) reject(list_, "its aliases repeat too much");
    if (!is_utf8(node.Scalar())) reject(list_, "it is not in UTF-8");
    return node.Scalar();
  }

  const fs::path& list_;
  int64_t room_;
};

// Such as "CLASSES = ('cat', 'dog')" or "[cat, dog]", which with square brackets are YAML too.
std::optional<Json> from_literal(const fs::path& list, std::string_view text) {
  // Other brackets may belong to a name, as in "[UNK]".
  static const std::regex opening(R"((\w+ *= *)?[\[({](\s*(['"]|\d+ *:))?)");
  constexpr size_t kMostOpeningBytes = 200;
  text = trim(LineCursor(text).rest());
  const std::string_view front = text.substr(0, kMostOpeningBytes);
  std::match_results<std::string_view::const_iterator> match;
  if (!std::regex_search(front.begin(), front.end(), match, opening,
                         std::regex_constants::match_continuous) ||
      (!match[1].matched && !match[2].matched && text.find('\n') != std::string_view::npos)) {
    return std::nullopt;
  }
  std::string literal(text.substr(match.length(1)));
  if (literal.starts_with('(') && literal.ends_with(')')) {
    literal.front() = '[';
    literal.back() = ']';
  }
  // Within more brackets, what follows the literal is not passed over.
  const std::string wrapped = "[" + literal + "\n]";
  try {
    YamlConverter converter(list, wrapped);
    const YAML::Node values = YAML::Load(wrapped);
    if (values.size() == 1 && !values[0].IsScalar()) return converter.convert(values[0]);
  } catch (const YAML::Exception& error) {
    reject(list, fmt::format("its brackets, quotes or commas are amiss ({})", error.msg));
  }
  reject(list, "it holds more than one list in brackets");
}

// Such as ultralytics' data.yaml. In another file, a line "names:" may be a title above plain ones.
std::optional<Json> from_yaml(const fs::path& list, const std::string& text, bool is_named_yaml) {
  const auto key = std::ranges::find_if(kKeysOfClasses, [&](const char* name) {
    return text.starts_with(fmt::format("{}:", name)) ||
           text.find(fmt::format("\n{}:", name)) != std::string::npos;
  });
  if (key == kKeysOfClasses.end()) return std::nullopt;
  try {
    YamlConverter converter(list, text);
    const YAML::Node whole = YAML::Load(text);
    const YAML::Node classes = whole[*key];
    if (classes && (classes.IsSequence() || classes.IsMap())) return converter.convert(classes);
  } catch (const YAML::Exception& error) {
    if (is_named_yaml) reject(list, fmt::format("this is not valid YAML ({})", error.what()));
  }
  if (is_named_yaml) reject(list, fmt::format("its '{}' is no list of classes", *key));
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Reading>> index_readings(const fs::path& list, const std::string& text) {
  const std::string extension = lower_case(list.extension().native());
  std::optional<Json> whole = from_json(list, text);
  if (!whole && extension == ".json") {
    throw InputError(
        "{}: this is not valid JSON in UTF-8. Mend it, or list one class a line in a .txt",
        list.string());
  }
  if (!whole) whole = from_literal(list, text);
  if (!whole) whole = from_yaml(list, text, extension == ".yaml" || extension == ".yml");
  if (!whole) return std::nullopt;
  return IndexReader(list).read(std::move(*whole));
}

}  // namespace qat
