#include "core/log/metrics_log.h"

#include "core/base/output.h"

namespace qat {

MetricsLog::MetricsLog(const std::filesystem::path& path, int64_t kept_bytes,
                       const std::filesystem::path& events, const Hyperparameters& settings)
    : rows_(path), events_(events, settings, parse_rows(read_log(path).substr(0, kept_bytes))) {
  rows_.cut_to(kept_bytes);
}

void MetricsLog::append(const std::string& json) const {
  rows_.append_line(json);
  // A resume can add the events that are missing at the end, but cannot fill a gap.
  if (has_lost_log()) return;
  for (const LoggedRow& row : parse_rows(json)) events_.append(row);
}

}  // namespace qat
