#include "data/index/devkit.h"

#include <matio.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/files.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

void write_synsets(const std::filesystem::path& path, ClassNames ids,
                   matio_compression compression = MAT_COMPRESSION_ZLIB) {
  std::array<const char*, 2> fields = {"WNID", nullptr};
  std::array<size_t, 2> shape = {ids.size(), 1};
  matvar_t* synsets = Mat_VarCreateStruct2("synsets", 2, shape.data(), fields.data());
  for (size_t index = 0; index < ids.size(); ++index) {
    shape = {1, ids[index].size()};
    Mat_VarSetStructFieldByName(
        synsets, "WNID", index,
        Mat_VarCreate(nullptr, MAT_C_CHAR, MAT_T_UINT8, 2, shape.data(), ids[index].data(), 0));
  }
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, MAT_FT_MAT5);
  Mat_VarWrite(file, synsets, compression);
  Mat_Close(file);
  Mat_VarFree(synsets);
}

TEST_CASE("the development kit's classes keep their order") {
  const testing::TemporaryFolder folder;
  const ClassNames ids = {"n02119789", "n01440764", "n02100735"};
  write_synsets(folder / "meta.mat", ids, GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB));
  CHECK(read_devkit_classes(folder / "meta.mat") == ids);
}

TEST_CASE("a meta.mat that would shift or mix up the labels is refused") {
  const testing::TemporaryFolder folder;
  const std::filesystem::path path = folder / "meta.mat";
  write_synsets(path, {"n02119789", "tench", "n02100735"});
  CHECK_THROWS_WITH(read_devkit_classes(path), ContainsSubstring("no WordNet IDs"));
  write_synsets(path, {"n02119789", "n02119789"});
  CHECK_THROWS_WITH(read_devkit_classes(path), ContainsSubstring("twice"));

  write_synsets(path, {"n02119789", "n01440764"});
  const std::string whole = read_file(path);
  for (const size_t size : {size_t{0}, size_t{100}, size_t{128}, whole.size() - 20}) {
    testing::write_bytes(path, whole.substr(0, size));
    CHECK_THROWS_WITH(read_devkit_classes(path), ContainsSubstring("meta.mat: this file has no"));
  }
}

}  // namespace
}  // namespace qat
