#include "data/index/lists/column_names.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/text.h"

namespace qat {
namespace {

using enum ColumnKind;

constexpr auto kUsualNames = std::to_array<std::pair<ColumnKind, std::string_view>>({
    {kImage,
     "file filename filepath filepaths fname image images imagefile imageid imagename imagepath "
     "img imgid imgname imgpath imagefilename filenames idcode path photo picture"},
    {kImageOrLabel, "id name"},
    {kLabel, "class classes label labels"},
    {kLikelyLabel,
     "breed category categoryid categoryname classid classidx classindex classname diagnosis "
     "labelid labelname species synset target wnid"},
    {kSplit, "dataset partition set split subset usage"},
    {kIsTraining, "istrain istraining istrainingimage"},
    {kIsValidation, "istest isval isvalid isvalidation"},
    {kNoLabel,
     "comment comments date fold height index kfold note notes remark remarks size timestamp "
     "unnamed0 url width"},
});

}  // namespace

ColumnKind column_kind(std::string_view name) {
  std::string word = lower_case(name);
  std::erase_if(word,
                [](char c) { return std::string_view(" _-.:#").find(c) != std::string::npos; });
  for (const auto& [kind, names] : kUsualNames) {
    if (std::ranges::count(split(names, ' '), word) != 0) return kind;
  }
  return kUnknown;
}

bool names_a_number(std::string_view name) {
  const std::string word = lower_case(name);
  return std::ranges::any_of(std::array{"id", "idx", "index", "number", "label", "class", "target"},
                             [&](const char* ending) { return word.ends_with(ending); });
}

}  // namespace qat
