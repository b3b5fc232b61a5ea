#include "core/launch/coordinator.h"

#include <poll.h>

#include <set>
#include <utility>

#include "core/launch/rank_names.h"
#include "core/launch/sockets.h"

namespace qat {

Coordinator::Coordinator(FileDescriptor listener, Secret secret, int world_size, double timeout_s)
    : gate_(std::move(listener), std::move(secret)),
      roster_(world_size, timeout_s),
      welcome_{.run_token = random_token(), .master_host = this_host()},
      timeout_s_(timeout_s) {
  thread_ = std::jthread([this] { run(); });
}

void Coordinator::run() {
  double next_heartbeat = 0;
  std::optional<Failure> failure;
  while (!failure && !roster_.exit_code()) {
    await_peers();
    for (Peer& peer : peers_) {
      if (!failure) failure = listen_to(peer);
    }
    std::erase_if(peers_, [](const Peer& peer) { return peer.channel.closed(); });
    const double now = clock_.seconds();
    if (!failure) failure = find_overdue(now);
    if (now >= next_heartbeat) {
      tell_all(Heartbeat{});
      next_heartbeat = now + heartbeat_interval_s(timeout_s_);
    }
  }
  if (failure) spread(*failure);
  tell_all(Done{roster_.exit_code().value_or(0)});
  await_hang_ups();
}

void Coordinator::await_peers() {
  std::vector<pollfd> requests = gate_.requests();
  for (const Peer& peer : peers_) {
    requests.push_back({.fd = peer.channel.socket().get(), .events = POLLIN});
  }
  poll(requests.data(), requests.size(), static_cast<int>(kTick.count()));
  for (Channel& channel : gate_.admit(clock_.seconds())) {
    peers_.push_back({.channel = std::move(channel)});
  }
}

std::optional<Failure> Coordinator::listen_to(Peer& peer) {
  while (const std::optional<Message> message = peer.channel.receive()) {
    if (!peer.hello) {
      const auto* hello = std::get_if<Hello>(&*message);
      if (hello == nullptr || roster_.all_joined()) continue;
      if (auto failure = greet(peer, *hello)) return failure;
    } else if (const auto* heartbeat = std::get_if<Heartbeat>(&*message)) {
      roster_.hear(peer.hello->rank, *heartbeat, clock_.seconds());
    } else if (std::holds_alternative<Post>(*message)) {
      tell_all(*message);
    } else if (const auto* done = std::get_if<Done>(&*message)) {
      roster_.hear(peer.hello->rank, *done, clock_.seconds());
    } else if (const auto* failure = std::get_if<Failure>(&*message)) {
      return *failure;
    }
  }
  if (peer.hello && peer.channel.closed()) return roster_.death_of(peer.hello->rank);
  return std::nullopt;
}

std::optional<Failure> Coordinator::greet(Peer& peer, const Hello& hello) {
  peer.hello = hello;
  if (auto failure = roster_.admit(hello, clock_.seconds())) return failure;
  // Many hosts resolve their own name to loopback, so only other hosts know our real address.
  if (welcome_.master_address.empty() || is_loopback(welcome_.master_address)) {
    welcome_.master_address = local_endpoint(peer.channel.socket()).host;
  }
  if (roster_.all_joined()) {
    // Frees the port for other runs, whose ranks then cannot disturb this one.
    gate_.close();
    tell_all(welcome_);
  }
  return std::nullopt;
}

std::optional<Failure> Coordinator::find_overdue(double now) const {
  std::optional<Failure> failure = roster_.find_overdue(now);
  if (failure && !roster_.all_joined() && gate_.met_another_secret()) {
    failure->message += ". A caller with another secret was dropped. " + secret_remedy();
  }
  return failure;
}

void Coordinator::tell_all(const Message& message) {
  for (Peer& peer : peers_) {
    if (peer.hello) peer.channel.send(message);
  }
}

// Goes on until rank 0 itself hears of it and exits, since ranks may still be joining.
void Coordinator::spread(Failure failure) {
  std::set<std::pair<std::string, std::string>> hosts_with_speaker;
  while (true) {
    for (Peer& peer : peers_) {
      while (const std::optional<Message> message = peer.channel.receive()) {
        if (const auto* hello = std::get_if<Hello>(&*message)) peer.hello = *hello;
      }
      if (peer.told || peer.channel.closed() || !peer.hello) continue;
      const Hello hello = peer.hello.value_or(Hello{});
      failure.speaks_for_host = !roster_.is_quiet(hello.rank, clock_.seconds()) &&
                                hosts_with_speaker.emplace(hello.host, hello.address).second;
      peer.told = true;
      peer.channel.send(failure);
    }
    std::erase_if(peers_, [](const Peer& peer) { return peer.channel.closed(); });
    await_peers();
  }
}

void Coordinator::await_hang_ups() {
  const double deadline = clock_.seconds() + timeout_s_;
  while (!peers_.empty() && clock_.seconds() < deadline) {
    await_peers();
    for (Peer& peer : peers_) {
      while (peer.channel.receive()) continue;
    }
    std::erase_if(peers_, [](const Peer& peer) { return !peer.hello || peer.channel.closed(); });
  }
}

}  // namespace qat
