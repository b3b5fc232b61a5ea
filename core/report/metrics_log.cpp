#include "core/report/metrics_log.h"

namespace qat {

MetricsLog::MetricsLog(const std::filesystem::path& path, int64_t kept_bytes,
                       const std::filesystem::path& events)
    : rows_(path), events_(events, parse_rows(read_file(path).substr(0, kept_bytes))) {
  rows_.cut_to(kept_bytes);
}

void MetricsLog::append(const std::string& json) const {
  rows_.append_line(json);
  for (const LoggedRow& row : parse_rows(json)) events_.append(row);
}

}  // namespace qat
