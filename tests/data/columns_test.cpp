#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "data/index/indexing.h"
#include "data/index/overlap.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::Names;

struct Pets {
  Pets() { testing::touch(root / "pets", {"1.jpg", "2.jpg", "3.jpg"}); }

  // "NAME CLASS" for each image. `text` is read as a list, or as the folder's label file.
  Names read(std::string_view text, bool as_list, const ListColumns& columns = {},
             SplitRole role = SplitRole::kTraining) const {
    testing::write_bytes(file, text);
    const ImageFolder images = index_split(as_list ? Split{file, "", columns, role}
                                                   : Split{root / "pets", file, columns, role});
    Names found;
    for (int64_t at = 0; at < images.size(); ++at) {
      found.push_back(images.path(at).stem().string() + ' ' +
                      images.class_names()[images.label(at)]);
    }
    return found;
  }

  testing::TemporaryFolder root;
  std::filesystem::path file = root / "pets.csv";
};

const Names kPets = {"1 cat", "2 dog", "3 cat"};

TEST_CASE_METHOD(Pets, "the header says which column holds the classes") {
  const std::string text = GENERATE(
      as<std::string>(), "file,width,label\n1.jpg,64,cat\n2.jpg,32,dog\n3.jpg,64,cat\n",
      "Label;File Name\ncat;1.jpg\ndog;2.jpg\ncat;3.jpg\n",
      "label image\ncat 1.jpg\ndog 2.jpg\ncat 3.jpg\n",
      "image  id class\n1.jpg  7 cat\n2.jpg  8 dog\n3.jpg  9 cat\n",
      ",path,Tier\n0,1.jpg,cat\n1,2.jpg,dog\n2,3.jpg,cat\n",
      "Image labels,,\n,,\nid,image,species\n7,1.jpg,cat\n8,2.jpg,dog\n9,3.jpg,cat\n",
      "sep=|\nDatei|Klasse\n1.jpg|cat\n2.jpg|dog\nDatei|Klasse\n3.jpg|cat\n",
      "image,notes,class\n1.jpg,\"two\n2.jpg,\"\"lines\"\"\",cat\n2.jpg,,dog\n3.jpg,5\" tall,cat\n",
      "image\tblurry\tmask\tlabel\n1.jpg\t0\ta.png\tcat\n2.jpg\t1\tb.png\tdog\n3.jpg\t0\tc."
      "png\tcat",
      "cat,1.jpg\ndog,2.jpg\ncat,3.jpg\n",
      "filename, dog, cat\n1.jpg, 0, 1\n2.jpg, 1, 0\n3.jpg, 0, 1\n",
      "image,cat,date,dog,label\n1.jpg,1.0,0,0,0\n2.jpg,0.0,0,1,0\n3.jpg,1.0,0,0,0\n",
      "image;cat;dog;width\n1.jpg;TRUE;;9\n2.jpg;FALSE;TRUE;9\n3.jpg;TRUE;FALSE;9\n");
  CAPTURE(text);
  CHECK(read(text, true) == kPets);
  CHECK(read(text, false) == kPets);
}

TEST_CASE_METHOD(Pets, "a label file may name its images by number, in any column") {
  CHECK(read("label,id\n3,1\n1,2\n2,3\n", false) == Names{"1 3", "2 1", "3 2"});
  CHECK(read("9,1\n1,3\n2,1\n3,2\n", false) == Names{"1 3", "2 1", "3 2"});
}

TEST_CASE_METHOD(Pets, "one-hot columns without a header are numbered") {
  const char* text =
      GENERATE("1.jpg,0,0,1\n2.jpg,1,0,0\n3.jpg,0,1,0", "1.jpg 0 0 1\n2.jpg 1 0 0\n3.jpg 0 1 0");
  CHECK(read(text, true) == Names{"1 2", "2 0", "3 1"});
}

TEST_CASE_METHOD(Pets, "columns that can be read in two ways are refused with the key") {
  const auto [text, words] = GENERATE(table<std::string, std::string>({
      {"image,colour,kind\n1.jpg,red,cat",
       "each label: colour, kind. Name it in data.label_column"},
      {"image,label,class\n1.jpg,0,cat", "data.label_column"},
      {"1.jpg,24,24,cat\n2.jpg,32,24,dog", "data.label_column"},
      {"image,label,split\n1.jpg,cat,0\n2.jpg,dog,1", "says neither train nor val"},
      {"image,width\n1.jpg,64", "data.label_column"},
      {"left,right,label\n1.jpg,2.jpg,cat", "data.image_column"},
      {"7,1.jpg,cat", "Add a header"},
      {"image,cat,dog\n1.jpg,1,0\n2.jpg,1,1", "pets.csv:3: an image has one class"},
      {"image,cat,dog\n1.jpg,1,0\n2.jpg,0,0", "pets.csv:3: '2.jpg' has no class"},
      {"image,place,label\n1.jpg,Paris, Texas,cat", "pets.csv:2: this row has 4 cells"},
      {"image,label,split\n1.jpg,cat,train\n2.jpg,dog,trian", "pets.csv:3: 'trian' names no split"},
      {"image,label,a,b\n1.jpg,cat,train,val", "data.split_column"},
  }));
  CAPTURE(text);
  CHECK_THROWS_WITH(read(text, true), ContainsSubstring(words));
}

TEST_CASE_METHOD(Pets, "named columns settle it") {
  const char* text =
      "left,right,label,Kind,cat,dog,a,b\n3.jpg,1.jpg,x,cat,1,0,val,train\n"
      "1.jpg,2.jpg,y,dog,0,1,train,train\n2.jpg,3.jpg,z,cat,1,0,train,train\n";
  CHECK(read(text, true, {"right", {"kind"}, "b"}) == kPets);
  CHECK(read(text, false, {"right", {"dog", "cat"}, "b"}) == kPets);
  CHECK_THROWS_WITH(read(text, true, {"right", {"knid"}, "b"}),
                    ContainsSubstring("data.label_column is 'knid', but the columns are left, "));
  CHECK(read("image,width\npets/1.jpg,64", true, {.label = {"image"}}) == Names{"1 pets"});
}

TEST_CASE_METHOD(Pets, "each split takes its own rows of a list that holds both") {
  const std::string text = GENERATE(
      as<std::string>(), "image,split,label\n1.jpg,train,cat\n2.jpg,val,dog\n3.jpg,Train,cat\n",
      "image,label,Teil\n2.jpg,dog,test\n1.jpg,cat,training\n3.jpg,cat,training\n",
      "image,label,is_valid\n1.jpg,cat,False\n2.jpg,dog,True\n3.jpg,cat,False\n",
      "image,cat,dog,set\n1.jpg,1,0,train\n2.jpg,0,1,valid\n3.jpg,1,0,train\n",
      "1.jpg,train,cat\n4.jpg,test,\n2.jpg,validation,dog\n3.jpg,train,cat\n");
  CAPTURE(text);
  for (const bool as_list : {true, false}) {
    CHECK(read(text, as_list) == Names{"1 cat", "3 cat"});
    CHECK(read(text, as_list, {}, SplitRole::kValidation) == Names{"2 dog"});
  }
}

TEST_CASE_METHOD(Pets, "a class may be called train") {
  CHECK(read("image,label\n1.jpg,train\n2.jpg,test\n", true) == Names{"1 train", "2 test"});
  CHECK(read("image,car,train\n1.jpg,0,1\n2.jpg,1,0\n", true) == Names{"1 train", "2 car"});
}

TEST_CASE_METHOD(Pets, "a file in both splits is refused, however the lists reach it") {
  std::filesystem::create_directory_symlink("pets", root / "link");
  testing::touch(root.path(), {"other/2.jpg"});
  testing::write_bytes(root / "a.txt", "pets/1.jpg cat\npets/2.jpg cat\n");
  DataLayout layout = {.train = {"a.txt"}, .validation = {"b.txt"}};
  const auto check = [&](const std::string& path) {
    testing::write_bytes(root / "b.txt", path + " cat\npets/3.jpg cat\n");
    return check_overlap(root.path(), layout, index_split(training_split(root.path(), layout)),
                         index_split(validation_split(root.path(), layout)));
  };
  CHECK(check("other/2.jpg").empty());
  for (const std::string& path :
       Names{"pets/2.jpg", "link/2.jpg", "other/../pets/2.jpg", root / "pets/2.jpg"}) {
    CHECK_THROWS_WITH(check(path), ContainsSubstring("1 of the 2 validation images") &&
                                       ContainsSubstring("data.allow_overlap"));
  }
  layout.allow_overlap = true;
  CHECK_THAT(check("pets/2.jpg"), ContainsSubstring("are training images too"));
}

}  // namespace
}  // namespace qat
