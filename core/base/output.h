#pragma once

// Output that could not be written fails a command, but only once its work is safe.

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace qat {

// Call it first in main. If the program starts with a standard stream closed, the first file that
// it opens would otherwise get that stream's descriptor, and with it all that is printed.
void reserve_standard_streams();

// One printable line on standard error, in one write, so that other processes cannot split it.
void print_line(std::string_view line);

// A log file's content. Empty if it is missing, or is a device, from which reading may never end.
std::string read_log(const std::filesystem::path& path);

// A log could not be written, for the reason in `message`. The first one is kept.
void note_lost_log(const std::string& message);
bool has_lost_log();

// Throws RunError with that message, if there is one.
void require_logs_written();

// Flushes standard output, and throws RunError if a stream has lost something since the last call.
// The stream forgets why, so give the `cause` if it is known.
void require_streams_written(std::error_code cause = {});

}  // namespace qat
