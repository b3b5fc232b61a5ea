#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::entries;
using testing::Names;
using testing::touch;
using testing::write_bytes;
using namespace std::string_literals;

const ClassNames kSynsets = {"n00000001", "n00000002", "n00000003"};

struct FlatFolder {
  FlatFolder() { touch(root / "val", {"v_1.JPEG", "v_2.JPEG", "v_3.JPEG"}); }

  ImageFolder index_with(std::string_view labels, const ClassNames& classes = kSynsets) const {
    write_bytes(root / "labels", labels);
    return index_split({root / "val", root / "labels"}, classes);
  }

  testing::TemporaryFolder root;
};

TEST_CASE_METHOD(FlatFolder, "a flat folder takes its labels from a file in any usual form") {
  const std::string labels = GENERATE(
      as<std::string>(), "v_1.JPEG 2\nv_2.JPEG 0\nv_3.JPEG 2\n",
      "# A comment\r\nval\\v_3.JPEG   2\r\n\r\n./v_2.JPEG 0\r\nv_1.JPEG 2\r\nabsent.JPEG 1",
      "ImageId,PredictionString\nv_2,n00000001 85 1 499 272 \nv_1,n00000003 1 2\nv_3,n00000003 1\n",
      "v_1.JPEG\tn00000003\t0\t32\nv_2.JPEG\tn00000001\t5\t9\nv_3.JPEG\tn00000003\t1\t1\n",
      "\xef\xbb\xbf\"file\";\"class\"\r\"v_1.JPEG\";\"2\"\rv_2.JPEG ; 0.0;x\rv_3.JPEG;2\r;;\r",
      "2.000e+00\n0.000e+00\n2.00\n", "label\n2\n0\n2\n", "n00000003\nn00000001\nn00000003\n",
      "2\n0\n2\n", "\xff\xfe\x32\0\r\0\n\0\x30\0\r\0\n\0\x32\0"s,
      "\xfe\xff\0\x32\0\n\0\x30\0\n\0\x32"s);
  CAPTURE(labels);
  CHECK(entries(index_with(labels), root / "val") ==
        Names{"2 v_1.JPEG", "0 v_2.JPEG", "2 v_3.JPEG"});
}

TEST_CASE_METHOD(FlatFolder, "a label file that does not fit is refused with the line") {
  const auto [labels, words] = GENERATE(table<std::string, std::string>({
      {"v_1.JPEG 0\nv_2.JPEG 3\nv_3.JPEG 0", "labels:2: '3' is not one of the 3"},
      {"v_1.JPEG n00000001\nv_2.JPEG 1\nv_3.JPEG 1", "labels:2: '1' is not one of the 3"},
      {"v_1.JPEG 0\nv_2.JPEG\nv_3.JPEG 0", "labels gives this image no class"},
      {"v_1.JPEG 0\r\n\r\nv_1.JPEG 1", "labels:3: 'v_1.JPEG' is '1' here and '0' on line 1"},
      {"0\n1\n", "it has 2 labels"},
      {"", "it has 0 labels"},
      {"1\n2\n1\n", "meta.mat beside this file"},
      {"\x1f\x8b\x08\0"s, "not a text file"},
  }));
  CHECK_THROWS_WITH(index_with(labels), ContainsSubstring(words));
}

TEST_CASE_METHOD(FlatFolder, "numbers are names where classes are named by numbers") {
  const std::string labels = "v_1.JPEG 10\nv_2.JPEG 2\nv_3.JPEG 1";
  CHECK(index_with(labels, {"1", "10", "2"}).label(0) == 1);
  const ImageFolder own = index_with(labels, {});
  CHECK((own.class_names().size() == 11 && own.label(0) == 10 && own.label(1) == 2));
}

TEST_CASE_METHOD(FlatFolder, "ImageNet's label file is found beside a flat val") {
  CHECK(validation_split(root.path(), {}).labels.empty());
  write_bytes(root / "LOC_val_solution.csv");
  CHECK(validation_split(root.path(), {}).labels == root / "LOC_val_solution.csv");
  CHECK(split_to_evaluate(root / "val/", "").labels == root / "LOC_val_solution.csv");
  touch(root.path(), {"val/cat/1.jpg"});
  CHECK(validation_split(root.path(), {}).labels.empty());
}

TEST_CASE("a list file names images from its own folder, or from the one that has its name") {
  const testing::TemporaryFolder root;
  touch(root / "train", {"big cat/a, b.jpg", "犬/\"1\".png"});
  const std::string list = GENERATE(
      as<std::string>(), "犬/\"1\".png 犬\nbig cat/a, b.jpg big cat\n",
      "path,label\n\"train/big cat/a, b.jpg\",\"big cat\"\n\"train/犬/\"\"1\"\".png\",犬\n",
      "train/犬/\"1\".png\ntrain/big cat/a, b.jpg\n");
  write_bytes(root / "train.txt", list);
  const ImageFolder images = index_split({root / "train.txt"});
  CHECK(images.class_names() == Names{"big cat", "犬"});
  CHECK(entries(images, root / "train") == Names{"0 big cat/a, b.jpg", "1 犬/\"1\".png"});
}

TEST_CASE("a list file that leads nowhere is refused with the line") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"1.jpg"});
  const auto [list, words] = GENERATE(table<std::string, std::string>({
      {"\n2.jpg cat", "list:2: there is no image '2.jpg'"},
      {"1.jpg cat\n1.jpg", "list:2: '1.jpg' has no class"},
      {"1.jpg\n1.jpg cat", "list:2: this line has a class, and the first has none"},
      {"1.jpg cat\n1.jpg dog", "'1.jpg' is listed as 'cat' and as 'dog'"},
      {"1.jpg,cat\nTotal,1", "list:2: there is no image 'Total'"},
      {"1.jpg,\"cat", "list:1: the quote before this class is not closed"},
      {"path,label\n", "this list has no images"},
      {"1.jpg 0\n2.jpg 1\n3.jpg l", "list:3: 'l' does not look like one of the classes"},
      {"1.jpg 0\n2.jpg 1\n3.jpg NA\n3.jpg NA", "'NA' does not look like one of the classes"},
      {"1.jpg cat\n2.jpg #N/A", "list:2: '#N/A' does not look like one of the classes"},
      {"1.jpg 20240101", "list:1: class 20240101 is past the limit"},
  }));
  write_bytes(root / "list", list);
  CHECK_THROWS_WITH(index_split({root / "list"}), ContainsSubstring(words));
}

TEST_CASE("keeping some classes renumbers them and drops the other images") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"a/1.jpg", "b/1.jpg", "d/1.jpg"});
  ImageFolder images = index_split({root.path()}, {"d", "c", "b", "a"});
  images.keep_classes({0, 3});
  CHECK(images.class_names() == Names{"d", "a"});
  CHECK(entries(images, root.path()) == Names{"1 a/1.jpg", "0 d/1.jpg"});
}

}  // namespace
}  // namespace qat
