#include "data/index/devkit.h"

#include <matio.h>

#include <memory>
#include <set>
#include <string>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {
namespace {

// Empty unless `field` is text.
std::string ascii_of(const matvar_t* field) {
  if (field == nullptr || field->class_type != MAT_C_CHAR || field->data == nullptr) return "";
  std::string text(static_cast<const char*>(field->data), field->nbytes);
  // MATLAB stores a character in one byte, or in two.
  std::erase(text, '\0');
  return text;
}

// Empty unless the file has the struct array `synsets`, with a WordNet ID in each element.
ClassNames read_ids(const std::filesystem::path& meta_file) {
  read_file(meta_file);  // Unlike libmatio, this says why a file cannot be read.
  Mat_LogInitFunc("", [](int /*level*/, auto /*message*/) {});
  const std::unique_ptr<mat_t, int (*)(mat_t*)> file(Mat_Open(meta_file.c_str(), MAT_ACC_RDONLY),
                                                     Mat_Close);
  if (!file) return {};
  const std::unique_ptr<matvar_t, void (*)(matvar_t*)> synsets(Mat_VarRead(file.get(), "synsets"),
                                                               Mat_VarFree);
  if (!synsets || synsets->class_type != MAT_C_STRUCT || synsets->rank != 2) return {};
  ClassNames ids;
  for (size_t index = 0; index < synsets->dims[0] * synsets->dims[1]; ++index) {
    ids.push_back(ascii_of(Mat_VarGetStructFieldByName(synsets.get(), "WNID", index)));
    if (!is_wordnet_id(ids.back())) return {};
  }
  return ids;
}

}  // namespace

ClassNames read_devkit_classes(const std::filesystem::path& meta_file) {
  ClassNames ids = read_ids(meta_file);
  // libmatio may miss a bad checksum. An ID that damage has changed is then another class's, or one
  // that the training split lacks, which is refused later.
  const bool repeats = std::set(ids.begin(), ids.end()).size() < ids.size();
  if (ids.empty() || repeats) {
    throw InputError("{}: this file has {}. Unpack ImageNet's development kit again",
                     meta_file.string(), repeats ? "a WordNet ID twice" : "no WordNet IDs");
  }
  return ids;
}

}  // namespace qat
