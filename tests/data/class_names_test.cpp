#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::Names;
using Counts = std::vector<int64_t>;

// Two images of `usual` and one of `other`, as class folders and as a list.
struct Spellings {
  Spellings(const std::string& usual, const std::string& other) {
    testing::touch(root / "train", {usual + "/1.jpg", usual + "/2.jpg", other + "/3.jpg"});
    testing::touch(root.path(), {"1.jpg", "2.jpg", "3.jpg"});
    testing::write_bytes(root / "list",
                         fmt::format("3.jpg,\"{1}\"\n1.jpg,{0}\n2.jpg,{0}", usual, other));
    testing::write_bytes(root / "classes", fmt::format("{}\n{}\n", usual, other));
  }

  testing::TemporaryFolder root;
};

TEST_CASE("names that look the same are one class") {
  const std::string other = GENERATE(as<std::string>(), "cafe\u0301", "caf\u00e9 ",
                                     "\u00a0caf\u00e9", "caf\u00e9\u200b", "\ufeffcaf\u00e9");
  const Spellings data("caf\u00e9", other);
  for (const char* split : {"train", "list"}) {
    const ImageFolder images = index_split({data.root / split});
    CHECK(images.class_names() == Names{"caf\u00e9"});
    CHECK(images.images_per_class() == Counts{3});
    CHECK(index_split({data.root / split}, {"bar", other}).images_per_class() == Counts{0, 3});
  }
  CHECK_THROWS_WITH(read_class_list(data.root / "classes", CaseVariants::kKeep),
                    ContainsSubstring("is on line 1 too"));
}

TEST_CASE("names that differ in letter case are one class or two, as the user says") {
  const auto [usual, other] =
      GENERATE(table<std::string, std::string>({{"tench", "TENCH"},
                                                {"\u00e9cole", "E\u0301COLE"},
                                                {"кот", "Кот"},
                                                {"stra\u00dfe", "STRASSE"}}));
  const Spellings data(usual, other);
  for (const char* name : {"train", "list"}) {
    Split split = {data.root / name};
    CHECK_THROWS_WITH(index_split(split), ContainsSubstring("data.case_variants"));
    CHECK(index_split(split, {"bar", usual}).images_per_class() == Counts{0, 3});
    CHECK(index_split(split, {usual, other}).images_per_class() == Counts{2, 1});
    CHECK_THROWS_WITH(index_split(split, {usual, "A", "a"}), ContainsSubstring("is not one of"));
    split.case_variants = CaseVariants::kMerge;
    CHECK(index_split(split).class_names() == Names{usual});
    CHECK(index_split(split).images_per_class() == Counts{3});
    split.case_variants = CaseVariants::kKeep;
    CHECK(index_split(split).class_names() == Names{other, usual});
  }
  for (const char* list : {"classes", "train"}) {
    CHECK_THROWS_WITH(read_class_list(data.root / list), ContainsSubstring("data.case_variants"));
    CHECK(read_class_list(data.root / list, CaseVariants::kKeep).size() == 2);
  }
}

}  // namespace
}  // namespace qat
