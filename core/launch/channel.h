#pragma once

#include <optional>
#include <string>
#include <utility>

#include "core/base/files.h"
#include "core/launch/messages.h"

namespace qat {

// Messages over a stream socket. Nothing here blocks, whatever state the other end is in.
class Channel {
 public:
  explicit Channel(FileDescriptor socket) : socket_(std::move(socket)) {}

  // What does not fit in the socket goes with the next message. Only receive() notices a closed
  // socket, so that the last words of the other end are always heard first.
  void send(Message message);

  // The next message, if one has arrived.
  std::optional<Message> receive();

  // Whether receive() has met the end of the stream, or bytes that are not ours.
  [[nodiscard]] bool closed() const { return closed_; }

  [[nodiscard]] const FileDescriptor& socket() const { return socket_; }

 private:
  FileDescriptor socket_;
  std::string unsent_;
  std::string unread_;
  bool closed_ = false;
};

// Sleeps until `socket` has something to read, for a tick at most.
void await_input(int socket);

}  // namespace qat
