#include "core/launch/gate.h"

#include <sys/socket.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "core/launch/sockets.h"
#include "tests/dist/run.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

const Secret kSecret("open sesame");

// A gate on loopback whose clock and turns the test controls.
struct Entrance {
  FileDescriptor listener = listen_on({kLoopback, 0});
  Endpoint endpoint = local_endpoint(listener);
  Gate gate = Gate(std::move(listener), kSecret);
  double now = 0;
  size_t admitted = 0;

  void turn() { admitted += gate.admit(now).size(); }
  [[nodiscard]] Channel call() const { return Channel(connect_to(endpoint)); }

  bool lets_pass(const Secret& secret) {
    Channel channel = call();
    return pass_gate(channel, secret, [this] { turn(); });
  }

  // Nothing once the channel is closed.
  std::optional<Message> next_on(Channel& channel) {
    for (int turns = 0; turns < 1000 && !channel.closed(); ++turns) {
      turn();
      await_input(channel.socket().get());
      if (auto message = channel.receive()) return message;
    }
    REQUIRE(channel.closed());
    return std::nullopt;
  }

  Channel challenged_call() {
    Channel channel = call();
    REQUIRE(next_on(channel));
    return channel;
  }
};

void send_bytes(const Channel& channel, const std::string& bytes) {
  send(channel.socket().get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

TEST_CASE("only the right secret passes the gate") {
  Entrance entrance;
  CHECK_THROWS_AS(entrance.lets_pass(Secret("open barley")), InputError);
  CHECK(entrance.admitted == 0);
  CHECK(entrance.lets_pass(kSecret));
  CHECK(entrance.admitted == 1);
}

TEST_CASE("a caller that skips the proof is dropped unanswered") {
  Entrance entrance;
  Channel stranger = entrance.challenged_call();
  stranger.send(GENERATE(Message(Hello{1, 2, "host"}), Message(Failure{1, "the end"}),
                         Message(Post{"key", {1}}), Message(Challenge{"prove it"})));
  CHECK(!entrance.next_on(stranger));
  CHECK(entrance.admitted == 0);
}

TEST_CASE("a garbled or endless caller is dropped") {
  const std::string bytes =
      GENERATE(std::string("GET / HTTP/1.1\r\n\r\n") + '\0',
               std::string("qat-train/2 4 \"key\" 18446744073709551615 1") + '\0',
               std::string(R"(["qat-train/3",4,"key",18446744073709551615])") + '\0',
               std::string(1 << 16, 'x'));
  Entrance entrance;
  Channel stranger = entrance.challenged_call();
  for (int times = 0; times < 100; ++times) {
    send_bytes(stranger, bytes);
    entrance.turn();
  }
  CHECK(!entrance.next_on(stranger));
  CHECK(entrance.admitted == 0);
}

TEST_CASE("silent and slow callers hold up no rank, and are dropped for room or in time") {
  Entrance entrance;
  std::vector<Channel> strangers;
  while (strangers.size() < 300) strangers.push_back(entrance.challenged_call());
  CHECK(entrance.gate.requests().size() < 200);
  CHECK(entrance.lets_pass(kSecret));
  for (; entrance.now < 10; ++entrance.now) {
    send_bytes(strangers.back(), "q");
    entrance.turn();
  }
  for (Channel& stranger : strangers) REQUIRE(!entrance.next_on(stranger));
}

TEST_CASE("an impostor of rank 0 learns no secret, and can neither reflect nor replay a proof") {
  const FileDescriptor listener = listen_on({kLoopback, 0});
  Channel rank(connect_to(local_endpoint(listener)));
  Channel impostor(FileDescriptor(accept(listener.get(), nullptr, nullptr)));
  impostor.send(Challenge{"chosen"});
  Proof overheard;
  const auto reflect = [&] {
    if (const std::optional<Message> message = impostor.receive()) {
      overheard = std::get<Proof>(*message);
      impostor.send(overheard);
    }
  };
  CHECK_THROWS_AS(pass_gate(rank, kSecret, reflect), InputError);
  CHECK_THAT(overheard.code + overheard.challenge, !ContainsSubstring("sesame"));

  Entrance entrance;
  Channel replayer = entrance.challenged_call();
  replayer.send(overheard);
  CHECK(std::get<Proof>(entrance.next_on(replayer).value_or(Done())).code.empty());
  CHECK(!entrance.next_on(replayer));
  CHECK(entrance.admitted == 0);
}

TEST_CASE("a run that waits in vain says that a caller had another secret") {
  const int port = free_port();
  Run first(host_arguments(0, port) + "nproc=1 timeout=3 do=start_slowly");
  first.await_lines("starting", 1);
  Channel channel(connect_to({kLoopback, port}));
  CHECK_THROWS_AS(pass_gate(channel, kSecret, [] {}), InputError);
  CHECK(first.wait() == kExitFailure);
  CHECK_THAT(first.errors(),
             ContainsSubstring("rank 1: did not join") && ContainsSubstring(kSecretVariable));
}

}  // namespace
}  // namespace qat::testing
