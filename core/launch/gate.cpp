#include "core/launch/gate.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <optional>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace {

// A rank that is dropped for being slow, or for room, calls again.
constexpr double kLongestAnswerS = 5;
constexpr size_t kMostCallers = 128;
constexpr int kMostCallsAtOnce = 16;

// The text that a side signs with the secret. It names the side and both challenges, so that a
// proof can be neither sent back to its maker nor replayed on another connection.
std::string claim_of(const char* side, const std::string& to_rank,
                     const std::string& to_coordinator) {
  return fmt::format("{} {} {}", side, to_rank, to_coordinator);
}

template <class Kind>
std::optional<Kind> await_message(Channel& channel, const std::function<void()>& while_waiting) {
  while (!channel.closed()) {
    if (const std::optional<Message> message = channel.receive()) {
      const auto* const wanted = std::get_if<Kind>(&*message);
      return wanted == nullptr ? std::nullopt : std::optional(*wanted);
    }
    while_waiting();
    await_input(channel.socket().get());
  }
  return std::nullopt;
}

}  // namespace

Gate::Gate(FileDescriptor listener, Secret secret)
    : listener_(std::move(listener)), secret_(std::move(secret)) {
  fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
  fcntl(listener_.get(), F_SETFD, FD_CLOEXEC);
}

std::vector<Channel> Gate::admit(double now) {
  std::vector<Channel> admitted;
  for (Caller& caller : std::exchange(callers_, {})) {
    if (const std::optional<Message> answer = caller.channel.receive()) {
      if (check(caller, *answer)) admitted.push_back(std::move(caller.channel));
    } else if (!caller.channel.closed() && now < caller.deadline) {
      callers_.push_back(std::move(caller));
    }
  }
  accept_callers(now);
  return admitted;
}

void Gate::close() {
  listener_ = FileDescriptor();
  callers_.clear();
}

std::vector<pollfd> Gate::requests() const {
  std::vector<pollfd> requests = {{.fd = listener_.get(), .events = POLLIN}};
  for (const Caller& caller : callers_) {
    requests.push_back({.fd = caller.channel.socket().get(), .events = POLLIN});
  }
  return requests;
}

void Gate::accept_callers(double now) {
  for (int calls = 0; listener_.valid() && calls < kMostCallsAtOnce; ++calls) {
    FileDescriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid()) return;
    if (callers_.size() == kMostCallers) callers_.pop_front();
    callers_.push_back({Channel(std::move(socket)), random_token(), now + kLongestAnswerS});
    callers_.back().channel.send(Challenge{callers_.back().challenge});
  }
}

bool Gate::check(Caller& caller, const Message& answer) {
  const auto* const proof = std::get_if<Proof>(&answer);
  if (proof == nullptr) return false;
  const auto claim = [&](const char* side) {
    return claim_of(side, caller.challenge, proof->challenge);
  };
  const bool holds = secret_.accepts(proof->code, claim("rank"));
  // A blank proof tells a rank with another secret why it is dropped.
  caller.channel.send(Proof{holds ? secret_.proof_of(claim("coordinator")) : ""});
  if (!holds) met_another_secret_ = true;
  return holds;
}

bool pass_gate(Channel& channel, const Secret& secret, const std::function<void()>& while_waiting) {
  const auto asked = await_message<Challenge>(channel, while_waiting);
  if (!asked) return false;
  const std::string own = random_token();
  channel.send(Proof{secret.proof_of(claim_of("rank", asked->token, own)), own});
  const auto proof = await_message<Proof>(channel, while_waiting);
  if (proof) require_same_secret(secret, proof->code, claim_of("coordinator", asked->token, own));
  return proof.has_value();
}

void require_same_secret(const Secret& secret, const std::string& proof, const std::string& claim) {
  if (!secret.accepts(proof, claim)) {
    throw InputError("its secret is not the one that rank 0 has. {}", secret_remedy());
  }
}

}  // namespace qat
