#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "core/base/files.h"
#include "core/hub/settings.h"
#include "core/hub/url.h"
#include "tests/support/temporary_folder.h"

namespace qat::hub {
namespace {

// Makes no request.
std::string token_for(const char* endpoint, const char* given = "") {
  const testing::TemporaryFolder home;
  write_file_atomically(home / "token", "stored\r\n");
  setenv("HF_HOME", home.path().c_str(), 1);
  setenv("HF_ENDPOINT", endpoint, 1);
  setenv("HF_TOKEN", given, 1);
  for (const char* name :
       {"HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
    unsetenv(name);
  }
  return settings_from_environment().token;
}

TEST_CASE("the stored token is for the hub, however it is spelt") {
  for (const char* endpoint : {"", "https://huggingface.co/", "https://HuggingFace.co:443"}) {
    CHECK(token_for(endpoint) == "stored");
    CHECK(token_for(endpoint, "given") == "given");
  }
}

TEST_CASE("any other endpoint gets HF_TOKEN alone") {
  for (const char* endpoint :
       {"http://huggingface.co", "http://huggingface.co:443", "https://huggingface.co:8443",
        "https://huggingface.co.example", "https://huggingface.co@mirror.example",
        "https://huggingface.co:443@mirror.example", "https://mirror.example/huggingface.co",
        "https://mirror.example#@huggingface.co", "https://mirror.example\\.huggingface.co",
        "huggingface.co", "https://"}) {
    CAPTURE(endpoint);
    CHECK(token_for(endpoint).empty());
    CHECK(token_for(endpoint, "given") == "given");
  }
}

TEST_CASE("a URL is shown without its user and password") {
  CHECK(without_password("https://mirror.example:8/hub") == "https://mirror.example:8/hub");
  CHECK(without_password("https://token@mirror.example") == "https://***@mirror.example");
  CHECK(without_password("http://me:a@b/c#d@mirror.example/hub") ==
        "http://***@mirror.example/hub");
  CHECK(without_password("me:a://b@mirror.example") == "***@mirror.example");
}

}  // namespace
}  // namespace qat::hub
