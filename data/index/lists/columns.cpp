#include "data/index/lists/columns.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_list.h"
#include "data/index/listing.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

using enum ColumnKind;
using Choice = std::vector<size_t>;

constexpr auto kPartNames = std::to_array<std::pair<std::string_view, Part>>({
    {"train", Part::kTraining},
    {"training", Part::kTraining},
    {"val", Part::kValidation},
    {"valid", Part::kValidation},
    {"validate", Part::kValidation},
    {"validation", Part::kValidation},
    {"dev", Part::kValidation},
    {"eval", Part::kValidation},
    {"test", Part::kTest},
    {"testing", Part::kTest},
});

// Counts of a column's cells.
struct Content {
  int64_t filled = 0;
  int64_t flags = 0;  // Of those that are filled.
  int64_t ones = 0;
  int64_t parts = 0;
  int64_t numbers = 0;
  int64_t words = 0;
};

// Keeps the columns that pass, if any do.
void prefer(Choice& choice, const auto& test) {
  if (std::ranges::any_of(choice, test)) std::erase_if(choice, std::not_fn(test));
}

class Chooser {
 public:
  explicit Chooser(const Table& table)
      : table_(table),
        header_(table.header()),
        free_(header_.empty() ? table.sample().size() : header_.size()) {
    std::iota(free_.begin(), free_.end(), 0);
    contents_.resize(free_.size());
    for (const size_t at : free_) kinds_.push_back(column_kind(cell_at(header_, at)));
  }

  size_t take_image(const std::string& named, const ImageTest& is_there) {
    if (!named.empty()) return take(find(named, "image"));
    const auto sample = [&](size_t at) { return std::string(cell_at(table_.sample(), at)); };
    Choice choice = free_;
    prefer(choice, [&](size_t at) { return has_image_extension(sample(at)); });
    prefer(choice, is(kImage));
    prefer(choice, is(kImageOrLabel));
    const bool has_sign = !header_.empty() && choice.size() < free_.size();
    if (has_sign) prefer(choice, [&](size_t at) { return is_there(sample(at)); });
    if (has_sign && choice.size() > 1) ask("image", choice);
    return take(choice.front());
  }

  void count_contents() {
    table_.for_each_row([&](const Cells& cells, int64_t /*line*/) {
      ++rows_;
      for (const size_t at : free_) {
        const std::string_view cell = cell_at(cells, at);
        if (cell.empty()) continue;
        const std::optional<bool> flag = flag_in(cell);
        Content& content = contents_[at];
        ++content.filled;
        content.flags += flag.has_value() ? 1 : 0;
        content.ones += flag.value_or(false) ? 1 : 0;
        content.numbers += class_number(cell) >= 0 ? 1 : 0;
        content.words += cell.find_first_of("0123456789") == cell.npos ? 1 : 0;
        content.parts += part_in(cell, kind(at)).has_value() ? 1 : 0;
      }
    });
  }

  // `labels` are the columns that the user named as labels, which cannot be the split.
  std::optional<size_t> take_split(const std::string& named, const Choice& labels) {
    if (!named.empty()) return take(find(named, "split"));
    for (const size_t at : free_) {
      if (lower_case(cell_at(header_, at)) != "split" || contents_[at].parts > 0 ||
          contents_[at].filled == 0 || std::ranges::count(labels, at) != 0) {
        continue;
      }
      throw InputError(
          "{}: its column '{}' says neither train nor val, so it is not clear which rows are for "
          "which. Write those words in it, or name the column that has them in data.split_column",
          table_.file().string(), header_[at]);
    }
    Choice choice = free_;
    std::erase_if(choice, [&](size_t at) {
      if (contents_[at].parts == 0 || std::ranges::count(labels, at) != 0) return true;
      if (says_split(at)) return false;
      return contents_[at].parts < contents_[at].filled || is_label(at) || free_.size() == 1;
    });
    if (choice.size() > 1) ask("split", choice);
    return choice.empty() ? std::nullopt : std::optional(take(choice.front()));
  }

  [[nodiscard]] Choice find_labels(size_t image) const {
    Choice choice = free_;
    std::erase_if(choice, [&](size_t at) {
      // pandas writes its index first, and without a name.
      const bool is_index = at == 0 && !header_.empty() && header_[at].empty();
      return is_index || (contents_[at].filled == 0 && !is_label(at));
    });
    // One-hot columns are recognized by content first, since a class may be called `label` or
    // `date`.
    if (choice.empty() || (choice.size() > 2 && are_flags(choice) && ones_in(choice) == rows_)) {
      return choice;
    }
    const auto may_be_label = [&](size_t at) { return kind(at) != kNoLabel && !says_split(at); };
    if (std::ranges::none_of(choice, may_be_label)) ask("label", choice);
    prefer(choice, may_be_label);
    prefer(choice, is(kLabel));
    prefer(choice, is(kLikelyLabel));
    if (choice.size() == 1 || (are_flags(choice) && !is_label(choice.front()))) return choice;
    if (!header_.empty() || image != 0) ask("label", choice);
    // A class's number may be followed by its name, but a name after several numbers is the class.
    const auto has_words = [&](size_t at) { return contents_[at].words == rows_; };
    if (contents_[choice[0]].numbers == rows_ && !has_words(choice[1]) &&
        std::ranges::any_of(choice, has_words)) {
      ask("label", choice);
    }
    choice.resize(1);
    return choice;
  }

  [[nodiscard]] size_t find(const std::string& name, std::string_view role) const {
    auto found = std::ranges::find(header_, name);
    if (found == header_.end()) {
      found = std::ranges::find(header_, caseless_spelling(name), caseless_spelling);
    }
    if (found != header_.end()) return found - header_.begin();
    throw InputError("{}: data.{}_column is '{}', but {}", table_.file().string(), role, name,
                     header_.empty() ? "this file has no header. Add one"
                                     : fmt::format("the columns are {}. Name one of them.{}",
                                                   first_few(header_), suggestion(name, header_)));
  }

  [[nodiscard]] ColumnKind kind(size_t at) const { return kinds_[at]; }

 private:
  [[nodiscard]] std::function<bool(size_t)> is(ColumnKind wanted) const {
    return [this, wanted](size_t at) { return kind(at) == wanted; };
  }
  [[nodiscard]] bool is_label(size_t at) const { return is(kLabel)(at) || is(kLikelyLabel)(at); }
  [[nodiscard]] bool says_split(size_t at) const {
    return is(kSplit)(at) || is(kIsTraining)(at) || is(kIsValidation)(at);
  }

  [[nodiscard]] bool are_flags(const Choice& choice) const {
    return std::ranges::all_of(
        choice, [&](size_t at) { return contents_[at].flags == contents_[at].filled; });
  }

  [[nodiscard]] int64_t ones_in(const Choice& choice) const {
    int64_t ones = 0;
    for (const size_t at : choice) ones += contents_[at].ones;
    return ones;
  }

  size_t take(size_t column) {
    std::erase(free_, column);
    return column;
  }

  [[noreturn]] void ask(std::string_view role, const Choice& choice) const {
    Cells names;
    for (const size_t at : choice) {
      names.emplace_back(cell_at(header_.empty() ? table_.sample() : header_, at));
    }
    throw InputError(
        "{0}: it is not clear which column holds each {1}: {2}. {3} data.{1}_column (on the "
        "command line, --{1}-column)",
        table_.file().string(), role, first_few(names),
        header_.empty() ? "Add a header, and name the column in" : "Name it in");
  }

  const Table& table_;
  const Cells& header_;
  Choice free_;  // The columns that have no role yet.
  std::vector<ColumnKind> kinds_;
  std::vector<Content> contents_;
  int64_t rows_ = 0;
};

}  // namespace

Columns choose_columns(const Table& table, const ListColumns& named, const ImageTest& is_there) {
  // With no header and at most two columns, there is no choice to make. Any names in `named` are
  // then meant for the other split's list.
  if (table.header().empty() && table.sample().size() <= 2) {
    const auto is_image = [&](size_t at) {
      return has_image_extension(cell_at(table.sample(), at));
    };
    const size_t image = is_image(1) && !is_image(0) ? 1 : 0;
    return {.image = image, .label = {1 - image}};
  }
  Chooser chooser(table);
  Columns columns = {.image = chooser.take_image(named.image, is_there)};
  chooser.count_contents();
  for (const std::string& name : named.label) columns.label.push_back(chooser.find(name, "label"));
  columns.split = chooser.take_split(named.split, columns.label);
  if (columns.split) columns.split_kind = chooser.kind(*columns.split);
  if (columns.label.empty()) columns.label = chooser.find_labels(columns.image);
  std::erase(columns.label, columns.image);
  return columns;
}

std::string_view cell_at(const Cells& cells, size_t column) {
  return column < cells.size() ? std::string_view(cells[column]) : "";
}

std::optional<bool> flag_in(std::string_view cell) {
  const std::string word = lower_case(cell);
  if (class_number(word) == 1 || word == "true" || word == "yes") return true;
  if (class_number(word) == 0 || word == "false" || word == "no" || word.empty()) return false;
  return std::nullopt;
}

std::optional<Part> part_in(std::string_view cell, ColumnKind kind) {
  if (kind == kIsTraining || kind == kIsValidation) {
    const std::optional<bool> flag = flag_in(cell);
    if (!flag) return std::nullopt;
    return *flag == (kind == kIsTraining) ? Part::kTraining : Part::kValidation;
  }
  const std::string word = lower_case(trim(cell));
  for (const auto& [name, part] : kPartNames) {
    if (name == word) return part;
  }
  return std::nullopt;
}

}  // namespace qat
