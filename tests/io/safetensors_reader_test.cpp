#include "core/io/tensor_files/safetensors_reader.h"

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

// With eight bytes of data.
size_t count_tensors(const std::string& entries, uint64_t claimed_size = 0) {
  const std::string header = "{" + entries + "}";
  const uint64_t size = claimed_size > 0 ? claimed_size : header.size();
  const std::string length(reinterpret_cast<const char*>(&size), sizeof size);
  return index_safetensors(length + header + "01234567", "file").tensors.size();
}

std::string entry(std::string_view name, std::string_view shape, int begin, int end) {
  return fmt::format(R"("{}": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})", name,
                     shape, begin, end);
}

TEST_CASE("the tensors of a safetensors file must tile its data") {
  const std::string first = entry("a", "1", 0, 4) + ",";
  CHECK(count_tensors(first + entry("b", "", 4, 8) + "," + entry("c", "3, 0", 4, 4)) == 3);
  CHECK_THROWS_WITH(count_tensors(first + entry("b", "1", 0, 4)), ContainsSubstring("overlap"));
  CHECK_THROWS_WITH(count_tensors(first + entry("a", "1", 4, 8)), ContainsSubstring("'a' twice"));
  CHECK_THROWS_WITH(count_tensors(entry("a", "1", 4, 8)), ContainsSubstring("belong to no tensor"));
  CHECK_THROWS_WITH(count_tensors(entry("a", "3", 0, 12)), ContainsSubstring("ends before 'a'"));
  CHECK_THROWS_WITH(count_tensors(entry("a", "1", 0, 8)), ContainsSubstring("does not match"));
  CHECK_THROWS_WITH(count_tensors(entry("a", "2.5", 0, 8)), ContainsSubstring("damaged"));
  CHECK_THROWS_WITH(count_tensors(entry("a", "0, 4294967296, 4294967296", 0, 0)),
                    ContainsSubstring("impossible shape"));
}

TEST_CASE("a safetensors header past the limits is refused") {
  CHECK_THROWS_WITH(count_tensors("", 100'000'001), ContainsSubstring("larger than 100000000"));
  CHECK_THROWS_WITH(count_tensors(R"("a": )" + std::string(100'000, '[')),
                    ContainsSubstring("nested more than 4 deep"));
  std::string ones = "1";
  for (int count = 0; count < 2'000'000; ++count) ones += ",1";
  CHECK_THROWS_WITH(count_tensors(entry("a", ones, 0, 4)), ContainsSubstring("2000000 values"));
  CHECK_THROWS_WITH(count_tensors(entry("a", ones.substr(0, 65), 0, 4)),
                    ContainsSubstring("more than 32 dimensions"));
}

}  // namespace
}  // namespace qat
