#include "data/index/known_sets.h"

#include <array>
#include <map>
#include <string>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_list.h"
#include "data/index/mat_file.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

struct KnownSet {
  const char* train;
  const char* validation;
  const char* mark;  // A file that must be there for the validation split to be.
  const char* validation_labels = "";
};

constexpr auto kKnownSets = std::to_array<KnownSet>({
    {"train_test_split.txt", "train_test_split.txt", "images.txt"},         // CUB-200-2011.
    {"imagelabels.mat", "imagelabels.mat", "setid.mat"},                    // Oxford Flowers.
    {"annotations/trainval.txt", "annotations/test.txt", ""},               // Oxford-IIIT Pets.
    {"meta/train.txt", "meta/test.txt", ""},                                // Food-101.
    {"labels/train1.txt", "labels/val1.txt", ""},                           // DTD.
    {"data/images_variant_train.txt", "data/images_variant_val.txt", ""},   // FGVC-Aircraft.
    {"TrainImages.txt", "TestImages.txt", ""},                              // MIT Indoor.
    {"train_list.mat", "test_list.mat", ""},                                // Stanford Dogs.
    {"devkit/cars_train_annos.mat", "cars_test_annos_withlabels.mat", ""},  // Stanford Cars.
    {"Final_Training/Images", "Final_Test/Images", "GT-final_test.csv",
     "GT-final_test.csv"},  // GTSRB.
});

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

void require_fit(bool holds, const fs::path& file) {
  if (holds) return;
  throw InputError(
      "{}: this is not as its data set has it, or does not match the files beside it. Unpack the "
      "data set again",
      file.string());
}

// Each line's first word, and the rest.
std::vector<std::pair<std::string, std::string>> pairs_in(const fs::path& file) {
  const std::string text = read_text(file);
  std::vector<std::pair<std::string, std::string>> pairs;
  for (LineCursor at(text); !at.at_end(); at.next()) {
    const std::string_view line = trim(at.line());
    if (line.starts_with('#')) continue;
    const size_t space = line.find(' ');
    require_fit(space != std::string_view::npos, file);
    pairs.emplace_back(line.substr(0, space), trim(line.substr(space)));
  }
  return pairs;
}

void add_row(KnownList& list, std::string name, std::string label, Part part = Part::kTraining) {
  list.rows.push_back({std::move(name), std::move(label), part, std::ssize(list.rows) + 1});
}

std::string folder_of(const std::string& path) { return path.substr(0, path.find('/')); }

// The position that a number from 1 to `count` stands for.
size_t position_of(const std::string& number, size_t count, const fs::path& file) {
  const int64_t counted = class_number(number);
  require_fit(counted >= 1 && std::cmp_less_equal(counted, count), file);
  return counted - 1;
}

KnownList birds(const fs::path& file) {
  KnownList list = {file.parent_path() / "images"};
  const auto numbered = pairs_in(file.parent_path() / "images.txt");
  const std::map paths(numbered.begin(), numbered.end());
  for (const auto& [number, trains] : pairs_in(file)) {
    require_fit(paths.contains(number) && (trains == "0" || trains == "1"), file);
    add_row(list, paths.at(number), folder_of(paths.at(number)),
            trains == "1" ? Part::kTraining : Part::kTest);
  }
  return list;
}

// Its classes have no names. They count from 0 here, as in torchvision.
KnownList flowers(const fs::path& file) {
  KnownList list = {file.parent_path() / "jpg"};
  const std::vector<std::string> labels = read_mat_values(file, "labels");
  for (const std::string& label : labels) {
    add_row(list, fmt::format("image_{:05}.jpg", list.rows.size() + 1),
            std::to_string(position_of(label, SIZE_MAX, file)));
  }
  const fs::path sets = file.parent_path() / "setid.mat";
  if (!is_there(sets)) return list;
  for (LabelRow& row : list.rows) row.part = Part::kTest;
  for (const auto& [variable, part] :
       {std::pair("trnid", Part::kTraining), {"valid", Part::kValidation}}) {
    const std::vector<std::string> numbers = read_mat_values(sets, variable);
    require_fit(!numbers.empty(), sets);
    for (const std::string& number : numbers)
      list.rows[position_of(number, labels.size(), sets)].part = part;
  }
  return list;
}

// Its lines are like "Abyssinian_100 1 1 1".
KnownList pets(const fs::path& file) {
  KnownList list = {file.parent_path() / ".." / "images"};
  for (const auto& [name, numbers] : pairs_in(file))
    add_row(list, name + ".jpg", name.substr(0, name.rfind('_')));
  return list;
}

KnownList aircraft(const fs::path& file) {
  KnownList list = {file.parent_path() / "images"};
  for (const auto& [name, label] : pairs_in(file)) add_row(list, name + ".jpg", label);
  return list;
}

KnownList dogs(const fs::path& file) {
  KnownList list = {file.parent_path() / "Images"};
  for (const std::string& path : read_mat_values(file, "file_list"))
    add_row(list, path, folder_of(path));
  return list;
}

KnownList cars(const fs::path& file) {
  const fs::path root = is_there(file.parent_path() / "cars_meta.mat") ? file.parent_path() / ".."
                                                                       : file.parent_path();
  KnownList list = {root /
                    (file.filename() == "cars_train_annos.mat" ? "cars_train" : "cars_test")};
  const ClassNames names = read_mat_values(root / "devkit" / "cars_meta.mat", "class_names");
  const std::vector<std::string> paths = read_mat_values(file, "annotations", "fname");
  const std::vector<std::string> numbers = read_mat_values(file, "annotations", "class");
  require_fit(paths.size() == numbers.size(), file);
  for (size_t at = 0; at < paths.size(); ++at)
    add_row(list, paths[at], names[position_of(numbers[at], names.size(), file)]);
  return list;
}

using ListReader = KnownList (*)(const fs::path&);

ListReader reader_of(const fs::path& file) {
  const std::string name = file.filename();
  const auto is_beside = [&](const char* other) { return is_there(file.parent_path() / other); };
  if (name == "train_test_split.txt" && is_beside("images.txt")) return birds;
  if (name == "imagelabels.mat") return flowers;
  if (name == "train_list.mat" || name == "test_list.mat") return dogs;
  if (name == "cars_train_annos.mat" || name == "cars_test_annos_withlabels.mat") return cars;
  if (file.extension() != ".txt") return nullptr;
  if (name.starts_with("images_") && is_beside("variants.txt")) return aircraft;
  return is_beside("trainval.txt") && (is_beside("trimaps") || is_beside("list.txt")) ? pets
                                                                                      : nullptr;
}

}  // namespace

std::optional<DataLayout> known_layout(const fs::path& root) {
  for (const auto& [train, validation, mark, labels] : kKnownSets) {
    if (!is_there(root / train)) continue;
    if (!is_there(root / validation) || !is_there(root / mark)) return DataLayout{{train}};
    return DataLayout{{train}, {validation, labels}};
  }
  return std::nullopt;
}

std::optional<KnownList> read_known_list(const fs::path& file) {
  const ListReader read = reader_of(file);
  if (read == nullptr) return std::nullopt;
  KnownList list = read(file);
  require_fit(!list.rows.empty(), file);
  return list;
}

}  // namespace qat
