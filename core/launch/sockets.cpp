#include "core/launch/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr timeval kConnectTimeout = {.tv_sec = 1, .tv_usec = 0};
constexpr int kAnyPort = 9;  // A route needs a port, but does not depend on it.

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const Endpoint& endpoint, int type) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = type};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found);
  if (error != 0) throw RunError("{}", gai_strerror(error));
  return {found, freeaddrinfo};
}

FileDescriptor open_socket(const addrinfo& address) {
  return FileDescriptor(socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC, 0));
}

template <class Value>
void set_option(const FileDescriptor& socket, int level, int name, const Value& value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

FileDescriptor connect_first(const Endpoint& endpoint, int type) {
  const Addresses addresses = resolve(endpoint, type);
  std::string reason;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    FileDescriptor socket = open_socket(*address);
    set_option(socket, SOL_SOCKET, SO_SNDTIMEO, kConnectTimeout);
    if (connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0) return socket;
    reason = errno == EINPROGRESS ? "no reply" : last_system_error();
  }
  throw RunError("{}", reason);
}

// On failure the result is invalid, and errno says why.
FileDescriptor try_to_listen(const Endpoint& endpoint) {
  const Addresses address = resolve(endpoint, SOCK_STREAM);
  FileDescriptor socket = open_socket(*address);
  if (!socket.valid()) return socket;
  // The connections of a run that has just crashed would otherwise hold the port for a minute.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (address->ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  const bool listening = bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 &&
                         listen(socket.get(), SOMAXCONN) == 0;
  return listening ? std::move(socket) : FileDescriptor();
}

}  // namespace

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

bool is_known_host(const std::string& host) {
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), nullptr, nullptr, &found);
  if (error == 0) freeaddrinfo(found);
  return error == 0;
}

std::string listening_host(bool single_host, const std::string& master_addr) {
  if (single_host || master_addr == "localhost") return kLoopback;
  return is_loopback(master_addr) ? master_addr : "";
}

FileDescriptor listen_on(const Endpoint& endpoint) {
  const bool everywhere = endpoint.host.empty();
  FileDescriptor socket = try_to_listen({everywhere ? "::" : endpoint.host, endpoint.port});
  if (!socket.valid() && everywhere) socket = try_to_listen({"0.0.0.0", endpoint.port});
  if (!socket.valid()) {
    throw InputError("cannot listen on port {}: {}. Choose another --master-port", endpoint.port,
                     last_system_error());
  }
  return socket;
}

FileDescriptor connect_to(const Endpoint& endpoint) {
  FileDescriptor socket = connect_first(endpoint, SOCK_STREAM);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Endpoint local_endpoint(const FileDescriptor& socket) {
  sockaddr_storage storage = {};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  if (getsockname(socket.get(), address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw RunError("cannot find the address of a socket: {}", last_system_error());
  }
  Endpoint endpoint = {host.data(), std::stoi(port.data())};
  // On an IPv6 socket, the IPv4 address 1.2.3.4 appears as ::ffff:1.2.3.4.
  constexpr std::string_view kMapped = "::ffff:";
  if (endpoint.host.starts_with(kMapped)) endpoint.host.erase(0, kMapped.size());
  return endpoint;
}

std::string address_towards(const std::string& host) {
  return local_endpoint(connect_first({host, kAnyPort}, SOCK_DGRAM)).host;
}

}  // namespace qat
