#include "core/base/text.h"

#include <catch2/catch_test_macros.hpp>

namespace qat {
namespace {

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
