#include "data/index/shards/samples.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"
#include "data/index/listing.h"
#include "data/index/shards/members.h"
#include "data/index/shards/pattern.h"
#include "data/index/spelling.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// They wait for a disk, and need no core.
constexpr size_t kShardsAtOnce = 16;

size_t start_of_file_name(std::string_view name) { return name.rfind('/') + 1; }

// WebDataset's: up to the first dot of the file's name.
std::string_view key_of(const Member& member) {
  return std::string_view(member.name)
      .substr(0, member.name.find('.', start_of_file_name(member.name)));
}

std::string_view stem_of(const Member& member) {
  return std::string_view(member.name).substr(0, member.name.rfind('.'));
}

bool is_stray_member(std::string_view name) {
  const std::string_view top = name.substr(0, name.find('/'));
  return name.substr(start_of_file_name(name)).starts_with('.') ||
         (top.starts_with("__") && top.ends_with("__"));
}

// The members that have one key. They need not be neighbours, since `tar` keeps no order.
struct KeyMembers {
  std::vector<const Member*> images;
  std::vector<const Member*> labels;
};

struct Sample {
  const Member* image;
  std::string label;
};

// Pairs the images of one shard with their labels.
class Pairing {
 public:
  Pairing(fs::path shard, ImageFolder& images) : shard_(std::move(shard)), images_(images) {}

  // A label's image has its name, or else is the key's only one. A key may come several times.
  void add(const KeyMembers& members) {
    if (members.labels.empty()) {
      for (const Member* image : members.images) leave_out(*image, "it has no .cls. Add one");
      return;
    }
    std::map<std::string_view, KeyMembers> by_stem;
    for (const Member* label : members.labels) by_stem[stem_of(*label)].labels.push_back(label);
    for (const Member* image : members.images) {
      const auto own = by_stem.find(stem_of(*image));
      if (own != by_stem.end()) own->second.images.push_back(image);
    }
    for (const auto& [stem, own] : by_stem) {
      const auto& images = own.images.empty() && by_stem.size() == 1 ? members.images : own.images;
      if (images.size() == own.labels.size()) {
        for (size_t i = 0; i < images.size(); ++i) add(*images[i], *own.labels[i]);
      } else {
        leave_out(*own.labels.front(),
                  fmt::format("it must have one image, such as a .jpg or a .png, and has {}. Write "
                              "the shard with one",
                              images.size()));
      }
    }
  }

  std::vector<Sample> finish() && {
    std::ranges::sort(samples_, {}, [](const Sample& sample) { return sample.image->offset; });
    return std::move(samples_);
  }

 private:
  void add(const Member& image, const Member& label) {
    std::string text = plain_spelling(label.label);
    if (!image.is_in_place || !label.is_in_place) {
      leave_out(image, "it or its .cls is a link, or sparse. Pack with tar -h --hard-dereference");
    } else if (text.empty() || text == "-1") {
      leave_out(image, "its .cls gives no class. Write a number from 0 there, or a name");
    } else {
      samples_.push_back({&image, std::move(text)});
    }
  }

  void leave_out(const Member& member, std::string reason) {
    images_.leave_out({shard_.string() + '/' + member.name, std::move(reason)});
  }

  fs::path shard_;
  ImageFolder& images_;
  std::vector<Sample> samples_;
};

class ShardCollector {
 public:
  explicit ShardCollector(const fs::path& folder) : folder_(folder), split_{ImageFolder(folder)} {}

  void add(const std::string& shard, const std::vector<Member>& members) {
    std::map<std::string_view, KeyMembers> by_key;
    for (const Member& member : members) {
      if (is_stray_member(member.name)) continue;
      if (holds_label(member.name)) by_key[key_of(member)].labels.push_back(&member);
      if (has_image_extension(member.name)) by_key[key_of(member)].images.push_back(&member);
    }
    Pairing pairing(folder_ / shard, split_.images);
    for (const auto& [key, own] : by_key) pairing.add(own);
    const std::vector<Sample> samples = std::move(pairing).finish();
    if (samples.empty()) {
      throw InputError(
          "{}: this has no sample, which is an image and its class, such as 1.jpg and 1.cls. An "
          "archive that is no WebDataset shard must be unpacked",
          (folder_ / shard).string());
    }
    std::unordered_set<std::string_view> names;
    for (const auto& [image, label] : samples) {
      // Caches and messages know an image by its path.
      std::string name = image->name;
      if (!names.insert(image->name).second) name += fmt::format(" at byte {}", image->offset);
      split_.images.add_member(shard, name, image->offset, image->size,
                               position_of(label, shard, name));
    }
  }

  RawSplit finish() && {
    split_.may_be_numbers = true;
    return std::move(split_);
  }

 private:
  int64_t position_of(const std::string& label, const std::string& shard, const std::string& name) {
    const auto [known, is_new] = positions_.try_emplace(label, std::ssize(split_.labels));
    if (is_new) split_.labels.push_back({label, (folder_ / shard).string() + '/' + name});
    ++split_.labels[known->second].images;
    return known->second;
  }

  fs::path folder_;
  RawSplit split_;
  std::unordered_map<std::string, int64_t> positions_;
};

}  // namespace

RawSplit read_shards(const fs::path& pattern, const ProgressHandler& on_progress) {
  const ShardList shards = expand_shards(pattern);
  ShardCollector collector(shards.folder);
  std::deque<std::future<std::vector<Member>>> listings;
  size_t started = 0;
  for (const std::string& name : shards.names) {
    while (started < shards.names.size() && listings.size() < kShardsAtOnce) {
      listings.push_back(
          std::async(std::launch::async, list_members, shards.folder / shards.names[started++]));
    }
    if (on_progress) on_progress();
    collector.add(name, listings.front().get());
    listings.pop_front();
  }
  return std::move(collector).finish();
}

}  // namespace qat
