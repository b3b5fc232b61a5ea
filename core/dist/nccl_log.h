#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/files.h"

namespace qat {

// What NCCL logs of its connections, kept in memory.
class NcclLog {
 public:
  // Before NCCL starts. Null if the user has asked for its log.
  static std::shared_ptr<NcclLog> take_over();

  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] std::string path() const;

  FileDescriptor file_;
};

// Such as "NET/IB/GDRDMA, P2P/CUMEM", from the lines of the channels in a log.
std::string nccl_transports(std::string_view log);

}  // namespace qat
