#include "data/index/mat_file.h"

#include <fmt/format.h>
#include <matio.h>

#include <memory>
#include <span>

#include "core/base/files.h"

namespace qat {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kMaxMatBytes = size_t{1} << 26U;

template <class Number>
Texts numbers_in(const matvar_t& variable) {
  Texts texts;
  for (const Number number :
       std::span(static_cast<const Number*>(variable.data), variable.nbytes / sizeof(Number))) {
    texts.push_back(fmt::format("{}", number));
  }
  return texts;
}

// Empty unless it holds text or numbers.
Texts plain_values(const matvar_t* variable) {
  if (variable == nullptr || variable->data == nullptr || variable->isComplex != 0) return {};
  switch (variable->class_type) {
    case MAT_C_CHAR: {
      std::string text(static_cast<const char*>(variable->data), variable->nbytes);
      // MATLAB stores a character in one byte, or in two.
      std::erase(text, '\0');
      return {text};
    }
    case MAT_C_DOUBLE:
      return numbers_in<double>(*variable);
    case MAT_C_UINT8:
      return numbers_in<uint8_t>(*variable);
    case MAT_C_UINT16:
      return numbers_in<uint16_t>(*variable);
    case MAT_C_INT32:
      return numbers_in<int32_t>(*variable);
    case MAT_C_INT64:
      return numbers_in<int64_t>(*variable);
    default:
      return {};
  }
}

}  // namespace

Texts read_mat_values(const std::filesystem::path& file, const char* variable, const char* field) {
  read_file(file, kMaxMatBytes);  // Unlike libmatio, this says why a file cannot be read.
  Mat_LogInitFunc("", [](int /*level*/, auto /*message*/) {});
  const std::unique_ptr<mat_t, int (*)(mat_t*)> opened(Mat_Open(file.c_str(), MAT_ACC_RDONLY),
                                                       Mat_Close);
  if (!opened) return {};
  const std::unique_ptr<matvar_t, void (*)(matvar_t*)> all(Mat_VarRead(opened.get(), variable),
                                                           Mat_VarFree);
  if (!all || all->rank != 2 || (field != nullptr) != (all->class_type == MAT_C_STRUCT)) return {};
  if (field == nullptr && all->class_type != MAT_C_CELL) return plain_values(all.get());
  Texts texts;
  for (size_t index = 0; index < all->dims[0] * all->dims[1]; ++index) {
    const Texts one =
        plain_values(field != nullptr ? Mat_VarGetStructFieldByName(all.get(), field, index)
                                      : Mat_VarGetCell(all.get(), static_cast<int>(index)));
    if (one.size() != 1) return {};
    texts.push_back(one.front());
  }
  return texts;
}

}  // namespace qat
