#include "data/index/class_list.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "core/base/random.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::Names;
using testing::touch;
using testing::write_bytes;

Names classes_in(const std::string& text, const LabelsInUse& labels, const char* file = "list") {
  const testing::TemporaryFolder root;
  write_bytes(root / file, text);
  return read_class_list(root / file, CaseVariants::kStop, [&] { return labels; });
}

const LabelsInUse kByName = {{"hen", "owl"}};
const LabelsInUse kByNumber = {{"0", "1"}, true};

const std::vector<std::string> kPasted = {"```text\nowl\nhen\n```\n",
                                          "```json\n[\"owl\", \"hen\"]\n```",
                                          "- owl\n- hen\n",
                                          "My classes\n* owl\n* hen",
                                          "\u2022 owl\n\u2022 hen",
                                          "Birds\n-----\nowl\nhen",
                                          "Classes: owl, hen",
                                          "'owl',\n'hen',\n",
                                          "| id | name |\n|---|:-:|\n| 0 | owl |\n| 1 | hen |\n",
                                          "| No | Bird |\n|---|---|\n| 1 | owl |\n| 2 | hen |\n",
                                          "| Bird |\n|---|\n| owl |\n| hen |\n",
                                          "Bird;No\nowl;0\nhen;1",
                                          "CLASSES = ('owl', 'hen')",
                                          "# In order\nclasses = [\n  \"owl\",\n  \"hen\",\n]",
                                          "[owl, hen]",
                                          "{'hen': 1, 'owl': 0}",
                                          "{1: 'hen',\n 0: 'owl'}",
                                          "train: ../train\n\nnc: 2\nnames: ['owl', 'hen']\n",
                                          "names:\n  1: hen\n  0: owl\n",
                                          "names:\n- owl\n- hen\n",
                                          "names:\nowl\nhen\n"};

TEST_CASE("a class list is a file or a folder") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"all/b/1.jpg", "all/a/1.jpg"});
  CHECK(read_class_list(root / "all") == Names{"a", "b"});
  write_bytes(root / "list", "n01440764 tench, Tinca tinca\r\n\r\ngreat white shark \r\n");
  CHECK(read_class_list(root / "list") == Names{"n01440764", "great white shark"});
  write_bytes(root / "list", "Class name;;\n\"owl, barn\";;\nlabel;;\n;;\n");
  CHECK(read_class_list(root / "list") == Names{"owl, barn", "label"});
  for (const char* table : {"Birds\n\nclass\nowl\nhen", "id,name,notes\n0,owl,\"a, b\"\n1,hen"}) {
    write_bytes(root / "list", table);
    CHECK(read_class_list(root / "list") == Names{"owl", "hen"});
  }
  for (const char* table : {"class_id;class_name\n1;hen\n0;owl", "name,index\nhen,1\nowl,0"}) {
    write_bytes(root / "list", table);
    CHECK_THROWS_WITH(read_class_list(root / "list"), ContainsSubstring("list:3: each row must"));
  }
  write_bytes(root / "list", R"(['owl', "Anna's hummingbird"])");
  CHECK(read_class_list(root / "list") == Names{"owl", "Anna's hummingbird"});
  write_bytes(root / "list", "crane\nowl\ncrane\n");
  CHECK_THROWS_WITH(read_class_list(root / "list"),
                    ContainsSubstring("list:3: 'crane' is on line 1"));
}

TEST_CASE(
    "a class list whose numbers disagree with its order stops, unless they are in the names") {
  const testing::TemporaryFolder root;
  for (const char* text : {"1 dog\n0 cat", "dog,1\ncat,0", "2. dog\n1. cat\n3. owl",
                           "dog: 1\ncat: 0", "dog 1\ncat 0", "1 - dog\n0 - cat"}) {
    CHECK_THROWS_WITH(classes_in(text, kByNumber), ContainsSubstring("Sort the lines"));
    CHECK_THROWS_WITH(classes_in(text, {{"cat", "dog"}}), ContainsSubstring("Sort the lines"));
    write_bytes(root / "list", text);
    CHECK_THROWS_WITH(read_class_list(root / "list"), ContainsSubstring("Sort the lines"));
  }
  CHECK(classes_in("1 dog\n0 cat", {{"0 cat", "1 dog"}}) == Names{"1 dog", "0 cat"});
  CHECK(classes_in(R"(["1 dog", "0 cat"])", kByNumber) == Names{"1 dog", "0 cat"});
  CHECK(classes_in("type 1\ntype 0", kByNumber) == Names{"type 1", "type 0"});
  CHECK(classes_in("50 mph\n30 mph", kByNumber) == Names{"50 mph", "30 mph"});
}

TEST_CASE("what Markdown, Python or YAML puts around the classes is no class") {
  const std::string text = GENERATE(from_range(kPasted));
  CAPTURE(text);
  CHECK(classes_in(text, kByName) == Names{"owl", "hen"});
  CHECK(classes_in(text, kByNumber) == Names{"owl", "hen"});
}

TEST_CASE("a number may stand on either side of a name") {
  const std::string text = GENERATE(as<std::string>(), "0 - owl\n1 - hen", "owl: 0\nhen: 1",
                                    "owl 1\nhen 2", "owl=0\nhen=1", "0: 'owl',\n1: 'hen',");
  CHECK(classes_in(text, kByName) == Names{"owl", "hen"});
}

TEST_CASE("names that only look like such marks stay whole") {
  CHECK(classes_in("[UNK]\na\n[PAD]", kByNumber) == Names{"[UNK]", "a", "[PAD]"});
  CHECK(classes_in("- 1\n+ 1", kByNumber) == Names{"- 1", "+ 1"});
  CHECK(classes_in("owl\nhen\n---", kByNumber) == Names{"owl", "hen", "---"});
  CHECK(classes_in("['007', \"it's\", no, 1.50]", kByNumber) == Names{"007", "it's", "no", "1.50"});
}

TEST_CASE("a damaged index of classes is refused by its cause") {
  std::string aliases = "a0: &a0 [x, x]\n";
  for (int at = 1; at < 7; ++at)
    aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", at, at - 1);
  const auto [text, cause] = GENERATE_COPY(table<std::string, std::string>({
      {"['owl' 'hen']", "brackets, quotes or commas"},
      {"['owl', 'hen'", "brackets, quotes or commas"},
      {"['owl'], ['hen']", "more than one list"},
      {"[('owl', 0), ('hen', 1)]", "is no class"},
      {"{0: 'owl', 0: 'hen'}", "'0' is there twice"},
      {"['owl', 'h\xe9n']", "UTF-8"},
      {"names: [owl, hen", "not valid YAML"},
      {"nc: 2\nnames: birds.names", "is no list of classes"},
      {"names: " + std::string(100'000, '['), "nested more than 8 deep"},
      {"names: &a [*a]", "nested more than 8 deep"},
      {aliases + "names: *a6", "aliases repeat too much"},
      {"names:\n" + std::string(1U << 20U, ' '), "past YAML's limit"},
  }));
  CAPTURE(text.substr(0, 80));
  CHECK_THROWS_WITH(classes_in(text, kByNumber, "data.yaml"), ContainsSubstring(cause));
}

TEST_CASE("a class list with slips gives classes or a refusal") {
  const testing::TemporaryFolder root;
  Random random(1);
  const std::string letters = "[]{}()'\",:|-*&#` \n01a\\\xff";
  for (int turn = 0; turn < 3000; ++turn) {
    std::string text = kPasted[random.below(std::ssize(kPasted))];
    for (int slip = 0; slip <= turn % 3; ++slip)
      text[random.below(std::ssize(text))] = letters[random.below(std::ssize(letters))];
    CAPTURE(text);
    write_bytes(root / "list", text);
    try {
      const Names names = read_class_list(root / "list");
      CHECK_FALSE(names.empty());
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), ContainsSubstring((root / "list").string()));
    }
  }
}

}  // namespace
}  // namespace qat
