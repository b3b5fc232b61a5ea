#include "core/log/event_file.h"

#include <absl/crc/crc32c.h>
#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <optional>
#include <vector>

#include "core/base/output.h"
#include "core/base/text.h"
#include "events.pb.h"

namespace qat {
namespace {

static_assert(std::endian::native == std::endian::little);

using Length = uint64_t;
constexpr size_t kChecksumBytes = sizeof(uint32_t);
constexpr int64_t kBeforeAnyStart = -1;  // A step that no resume drops.

std::string bytes_of(auto number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Followed by their CRC-32C, rotated and offset as in a TFRecord.
std::string with_checksum(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + bytes_of(std::rotr(crc, 15) + 0xA282EAD8U);
}

std::string framed(const std::string& payload) {
  return with_checksum(bytes_of(Length{payload.size()})) + with_checksum(payload);
}

std::string to_record(tensorboard::Event event) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  event.set_wall_time(std::chrono::duration<double>(now).count());
  return framed(event.SerializeAsString());
}

// Nothing if `rest` does not start with a whole record.
std::optional<tensorboard::Event> take_record(std::string_view& rest) {
  constexpr size_t kHeaderBytes = sizeof(Length) + kChecksumBytes;
  if (rest.size() < kHeaderBytes) return std::nullopt;
  Length length = 0;
  std::memcpy(&length, rest.data(), sizeof length);
  const std::string payload(rest.substr(kHeaderBytes, length));
  const std::string record = framed(payload);
  tensorboard::Event event;
  if (!rest.starts_with(record) || !event.ParseFromString(payload)) return std::nullopt;
  rest.remove_prefix(record.size());
  return event;
}

// TensorBoard forgets the events from this step on, unless it is the first start that it sees.
std::string start_record(int64_t step) {
  tensorboard::Event event;
  event.set_step(step);
  event.mutable_session_log()->set_status(tensorboard::SessionLog::START);
  return to_record(event);
}

void add_for_hparams(tensorboard::Summary& summary, const char* tag,
                     const tensorboard::HParams& data) {
  tensorboard::Summary::Value& value = *summary.add_value();
  value.set_tag(tag);
  auto& plugin = *value.mutable_metadata()->mutable_plugin_data();
  plugin.set_plugin_name("hparams");
  plugin.set_content(data.SerializeAsString());
}

// Without a list of the metrics, each quantizer's would be a column too.
tensorboard::Summary summary_of(const Hyperparameters& settings) {
  using Key = tensorboard::HParams::Experiment::Key;
  tensorboard::HParams columns;
  tensorboard::HParams row;
  for (const auto& [name, value] : settings) {
    Key& key = *columns.mutable_experiment()->add_keys();
    auto& entry = *row.mutable_start()->add_entries();
    key.set_name(name);
    entry.set_key(name);
    if (const double* number = std::get_if<double>(&value)) {
      key.set_type(Key::NUMBER);
      entry.mutable_value()->set_number(*number);
    } else {
      key.set_type(Key::STRING);
      entry.mutable_value()->set_text(printable(std::get<std::string>(value)));
    }
  }
  for (const char* tag : {"top1/float", "top1/int8", "val_loss/float", "val_loss/int8"}) {
    columns.mutable_experiment()->add_metrics()->mutable_name()->set_tag(tag);
  }
  tensorboard::Summary summary;
  add_for_hparams(summary, "_hparams_/experiment", columns);
  add_for_hparams(summary, "_hparams_/session_start_info", row);
  return summary;
}

std::string opening_records(const tensorboard::Summary& settings) {
  tensorboard::Event version;
  version.set_file_version("brain.Event:2");
  tensorboard::Event event;
  event.set_step(kBeforeAnyStart);
  *event.mutable_summary() = settings;
  return to_record(version) + to_record(event) + start_record(0);
}

void forget_from(int64_t first, std::vector<int64_t>& steps) {
  std::erase_if(steps, [&](int64_t step) { return step >= first; });
}

std::string tag_of(const LoggedRow& row, const std::string& field) {
  if (!row.model.empty()) return fmt::format("{}/{}", field, row.model);
  const bool is_speed = field.ends_with("_ms") || field.ends_with("_per_s");
  return fmt::format("{}/{}", is_speed ? "speed" : "train", field);
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& path, const Hyperparameters& settings,
                     std::span<const LoggedRow> rows)
    : file_(path) {
  const tensorboard::Summary own_settings = summary_of(settings);
  const std::string bytes = read_log(path);
  std::string_view rest = bytes;
  std::vector<int64_t> shown_steps;
  bool has_own_settings = false;
  bool is_open = false;
  while (const std::optional<tensorboard::Event> event = take_record(rest)) {
    if (event->step() == kBeforeAnyStart) {
      has_own_settings = event->summary().SerializeAsString() == own_settings.SerializeAsString();
    } else if (event->has_summary()) {
      shown_steps.push_back(event->step());
    } else if (event->has_session_log()) {
      // TensorBoard keeps the first settings that it reads, so others need a new file.
      if (!has_own_settings) break;
      forget_from(event->step(), shown_steps);
      is_open = true;
    }
  }
  file_.cut_to(is_open ? std::ssize(bytes) - std::ssize(rest) : 0);
  if (!is_open) file_.append(opening_records(own_settings));

  // The step of the first dropped row may also have rows that are kept. Those are written again.
  if (shown_steps.size() > rows.size()) {
    const int64_t first_dropped = shown_steps[rows.size()];
    file_.append(start_record(first_dropped));
    forget_from(first_dropped, shown_steps);
  }
  for (const LoggedRow& row : rows.subspan(std::min(shown_steps.size(), rows.size()))) append(row);
}

void EventFile::append(const LoggedRow& row) const {
  tensorboard::Event event;
  event.set_step(row.step);
  tensorboard::Summary& summary = *event.mutable_summary();
  const auto add = [&](const std::string& tag, double number) {
    tensorboard::Summary::Value& value = *summary.add_value();
    value.set_tag(tag);
    value.set_simple_value(static_cast<float>(number));
  };
  for (const auto& [field, number] : row.figures) {
    if (field != "images") add(tag_of(row, field), number);
  }
  for (const QuantizerFigures& quantizer : row.quantizers) {
    add("range_low/" + quantizer.name, quantizer.low);
    add("range_high/" + quantizer.name, quantizer.high);
    add("clipped_share/" + quantizer.name, quantizer.clipped_share);
  }
  file_.append(to_record(event));
}

}  // namespace qat
