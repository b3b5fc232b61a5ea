#include "core/base/text.h"

#include <catch2/catch_test_macros.hpp>

namespace qat {
namespace {

using namespace std::string_literals;

TEST_CASE("UTF-16 is converted whole or not at all") {
  CHECK(normalize_text("\xff\xfe\x2b\x73\x3d\xd8\x15\xdc\r\0\n\0"s) == "猫🐕\n");
  CHECK(normalize_text("\xfe\xff\x73\x2b\xd8\x3d\xdc\x15"s) == "猫🐕");
  CHECK(normalize_text("x\0y\0\n"s) == "xy");
  const std::string lone_surrogate = "x\0\x3d\xd8y\0"s;
  CHECK(normalize_text(lone_surrogate) == lone_surrogate);
}

TEST_CASE("ordinary text in any script is printable as it is") {
  for (const char* text :
       {"", "t_shirt ~ C:\\x", "Größe", "кошка", "猫", "قطة", "می‌رود", "🐕"}) {
    CHECK(printable(text) == text);
  }
}

TEST_CASE("whatever could drive a terminal or forge a line is masked") {
  CHECK(printable("\x1b[2J\r\n\x7f") == "?[2J???");
  CHECK(printable(std::string(1, '\0')) == "?");
  CHECK(printable("\xc2\x9b[m") == "??[m");
  CHECK(printable("\xe2\x80\xa8") == "???");
}

TEST_CASE("bytes that are not UTF-8 are masked") {
  CHECK(printable("\x9b[m") == "?[m");
  CHECK(printable("caf\xe9 noir") == "caf? noir");
  CHECK(printable("cut \xe7\x8c") == "cut ??");
  CHECK(printable("\xc0\x9b") == "??");
  CHECK(printable("\xed\xa0\x80") == "???");
  CHECK(printable("\xf4\x90\x80\x80\xff") == "?????");
}

}  // namespace
}  // namespace qat
