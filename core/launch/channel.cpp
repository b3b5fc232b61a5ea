#include "core/launch/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "core/launch/awake_clock.h"

namespace qat {
namespace {

using Json = nlohmann::json;

// A frame is the JSON array [tag, the message's index in the variant, its fields...] and a zero
// byte. JSON, since it is parsed without recursion, and callers are heard before they are trusted.
constexpr const char* kTag = "qat-train/3";
constexpr size_t kLongestText = 16384;
// JSON spends up to six bytes on a byte of text.
constexpr size_t kLongestFrame = 8 * kLongestText;

std::string encode(Message& message) {
  Json frame = {kTag, message.index()};
  const auto add_all = [&](const auto&... fields) { (frame.emplace_back(fields), ...); };
  std::visit([&](auto& kind) { std::apply(add_all, kind.fields()); }, message);
  for (Json& field : frame) {
    if (field.is_string()) field = field.get<std::string>().substr(0, kLongestText);
  }
  // A failure may name a file that is not UTF-8.
  return frame.dump(-1, ' ', false, Json::error_handler_t::replace) + '\0';
}

template <size_t... Index>
Message blank_message(size_t index, std::index_sequence<Index...> /*unused*/) {
  return std::array{Message(std::in_place_index<Index>)...}.at(index);
}

// Nothing unless `bytes` are a frame of this version.
std::optional<Message> decode(std::string_view bytes) try {
  constexpr size_t kKinds = std::variant_size_v<Message>;
  const Json frame = Json::parse(bytes);
  const auto index = frame.at(1).get<size_t>();
  if (frame.at(0) != kTag || index >= kKinds) return std::nullopt;
  Message message = blank_message(index, std::make_index_sequence<kKinds>());
  size_t next = 2;
  const auto take_all = [&](auto&... fields) { (frame.at(next++).get_to(fields), ...); };
  std::visit([&](auto& kind) { std::apply(take_all, kind.fields()); }, message);
  return message;
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace

void Channel::send(Message message) {
  unsent_ += encode(message);
  const ssize_t count =
      ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count > 0) unsent_.erase(0, static_cast<size_t>(count));
}

std::optional<Message> Channel::receive() {
  while (!closed_) {
    if (const size_t end = unread_.find('\0'); end != std::string::npos) {
      std::optional<Message> message = decode(unread_.substr(0, end));
      unread_.erase(0, end + 1);
      closed_ = !message;
      return message;
    }
    std::array<char, 4096> buffer = {};
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count > 0) unread_.append(buffer.data(), static_cast<size_t>(count));
    closed_ = count <= 0 || unread_.size() > kLongestFrame;
  }
  return std::nullopt;
}

void await_input(int socket) {
  pollfd request = {.fd = socket, .events = POLLIN};
  poll(&request, 1, static_cast<int>(kTick.count()));
}

}  // namespace qat
