#include "core/run/evaluation/skipped_images.h"

#include <fmt/format.h>

#include <sstream>

#include "core/base/error.h"

namespace qat {

SkippedImages::SkippedImages(std::string split, const ImageFolder& images)
    : split_(std::move(split)),
      left_out_(std::ssize(images.left_out())),
      images_(images.size() + left_out_) {
  require_most_usable();
}

void SkippedImages::report(const std::vector<std::string>& own, Group& group, Console& console) {
  // NUL parts the messages, since no path has one.
  std::string joined;
  for (const std::string& message : own) joined.append(message).push_back('\0');
  int64_t count = 0;
  for (const std::string& gathered : group.all_gather(joined)) {
    std::istringstream messages(gathered);
    for (std::string message; std::getline(messages, message, '\0'); ++count) {
      if (named_.insert(message).second) console.say("warning: skipped " + message);
    }
  }
  if (count > 0) console.say(fmt::format("warning: bad {} images skipped: {}", split_, count));
  require_most_usable();
}

void SkippedImages::require_most_usable() const {
  const int64_t bad = left_out_ + std::ssize(named_);
  if (2 * bad <= images_) return;
  throw InputError(
      "{} of the {} {} images are bad, so the rest cannot stand for them. Mend or remove those "
      "that qat-train check-data lists",
      bad, images_, split_);
}

}  // namespace qat
