#include "core/launch/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <iomanip>
#include <sstream>

#include "core/launch/awake_clock.h"

namespace qat {
namespace {

// A frame is this tag, the message's index in the variant, its fields as text, and a zero byte.
constexpr std::string_view kTag = "qat-train/2";
constexpr size_t kLongestText = 16384;
constexpr size_t kLongestFrame = 8 * kLongestText;

void write_field(std::ostream& out, const std::string& text) {
  std::string kept = text.substr(0, kLongestText);
  std::ranges::replace(kept, '\0', ' ');
  out << ' ' << std::quoted(kept);
}
void write_field(std::ostream& out, const Bytes& bytes) {
  out << ' ' << bytes.size();
  for (const int byte : bytes) out << ' ' << byte;
}
void write_field(std::ostream& out, const auto& number) { out << ' ' << number; }

void read_field(std::istream& in, std::string& text) { in >> std::quoted(text); }
void read_field(std::istream& in, Bytes& bytes) {
  size_t size = 0;
  in >> size;
  for (int byte = 0; bytes.size() < size && in >> byte;) bytes.push_back(byte);
}
void read_field(std::istream& in, auto& number) { in >> number; }

void for_each_field(Message& message, const auto& action) {
  std::visit(
      [&](auto& kind) { std::apply([&](auto&... all) { (action(all), ...); }, kind.fields()); },
      message);
}

std::string encode(Message& message) {
  std::ostringstream out;
  out << kTag << ' ' << message.index();
  for_each_field(message, [&](const auto& field) { write_field(out, field); });
  out << '\0';
  return out.str();
}

template <size_t... Index>
std::array<Message, sizeof...(Index)> blank_messages(std::index_sequence<Index...> /*unused*/) {
  return {Message(std::in_place_index<Index>)...};
}

std::optional<Message> decode(const std::string& frame) {
  auto blanks = blank_messages(std::make_index_sequence<std::variant_size_v<Message>>());
  std::istringstream in(frame);
  std::string tag;
  size_t index = 0;
  if (!(in >> tag >> index) || tag != kTag || index >= blanks.size()) return std::nullopt;
  for_each_field(blanks[index], [&](auto& field) { read_field(in, field); });
  if (!in) return std::nullopt;
  return std::move(blanks[index]);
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
