#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <variant>

#include "core/log/append_file.h"
#include "core/log/metrics.h"

namespace qat {

using Hyperparameters = std::map<std::string, std::variant<double, std::string>>;

// TensorBoard's copy of metrics.jsonl, with an event for each row. It is one file that only grows,
// so a TensorBoard that is watching follows it across a resume.
class EventFile {
 public:
  // Brings the file in line with `rows`, which are all that the run has logged and keeps.
  EventFile(const std::filesystem::path& path, const Hyperparameters& settings,
            std::span<const LoggedRow> rows);

  void append(const LoggedRow& row) const;

 private:
  AppendFile file_;
};

}  // namespace qat
