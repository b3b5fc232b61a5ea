#include "core/launch/channel.h"

#include <sys/socket.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

namespace qat {
namespace {

using namespace std::string_literals;

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends = {};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  return ends;
}

struct Line {
  std::array<int, 2> ends = socket_pair();
  Channel sender = Channel(FileDescriptor(ends[0]));
  Channel receiver = Channel(FileDescriptor(ends[1]));

  template <class Kind>
  Kind carry(const Kind& message) {
    sender.send(message);
    return std::get<Kind>(receiver.receive().value_or(Done()));
  }

  template <class Kind>
  void check_arrives(Kind message) {
    Kind arrived = carry(message);
    CHECK((arrived.fields() == message.fields()));
  }
};

TEST_CASE_METHOD(Line, "every kind of message arrives as it was sent") {
  check_arrives(Challenge{"token"});
  check_arrives(Proof{"", "challenge"});
  check_arrives(Hello{3, 8, "host", "::1", true});
  check_arrives(Welcome{"token", "host", "127.0.0.1"});
  check_arrives(Post{"key", {0, 255, '"'}});
  check_arrives(Post{"empty"});
  check_arrives(Heartbeat{UINT64_MAX, true, "reading images"});
  check_arrives(Done{143});
  check_arrives(Failure{2, "\"猫\" \\\n\0."s, false});
}

TEST_CASE_METHOD(Line, "a failure arrives though its text is endless or not UTF-8") {
  CHECK(carry(Failure{1, std::string(1 << 20, '\1')}).message == std::string(16384, '\1'));
  CHECK(carry(Failure{1, "caf\xe9.jpg"}).message == "caf\ufffd.jpg");
}

TEST_CASE_METHOD(Line, "a frame that is not ours closes the channel") {
  const std::string frame =
      GENERATE(as<std::string>(), "", "7", "{}", "qat-train/2 6 0", R"(["qat-train/4",6,0])",
               R"(["qat-train/3",6])", R"(["qat-train/3",6,"0"])", R"(["qat-train/3",8])",
               R"(["qat-train/3",-1])", std::string(50'000, '[') + std::string(50'000, ']'));
  REQUIRE(send(ends[0], frame.c_str(), frame.size() + 1, MSG_DONTWAIT) == std::ssize(frame) + 1);
  CHECK_FALSE(receiver.receive());
  CHECK(receiver.closed());
}

}  // namespace
}  // namespace qat
