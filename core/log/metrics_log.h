#pragma once

#include <filesystem>
#include <string>

#include "core/log/event_file.h"

namespace qat {

// metrics.jsonl, and the same rows for TensorBoard. They fail as an AppendFile does.
class MetricsLog {
 public:
  // Goes on after the first `kept_bytes` of `path`, and drops the rest from both files.
  MetricsLog(const std::filesystem::path& path, int64_t kept_bytes,
             const std::filesystem::path& events, const Hyperparameters& settings);

  void append(const std::string& json) const;
  // Makes the rows durable, and returns their bytes. Lost events are written anew from the rows.
  [[nodiscard]] int64_t sync() const { return rows_.sync(); }

 private:
  AppendFile rows_;
  EventFile events_;
};

}  // namespace qat
