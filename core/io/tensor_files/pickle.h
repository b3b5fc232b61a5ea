#pragma once

// Python's pickle format as inert data. Where Python would import a name or call it, this only
// writes down that it would.

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "core/io/tensor_files/byte_reader.h"

namespace qat {

// Values may be shared, and may contain themselves.
struct PickleValue {
  enum class Kind : uint8_t {
    kOther,  // None, a float, a bool, bytes, or an integer beyond 64 bits.
    kInteger,
    kText,
    kSequence,      // A tuple, list or set of `items`.
    kObject,        // A dict or an instance. Its keys and values alternate in `items`.
    kGlobal,        // The class or function `text`. Its module is the one item.
    kPersistentId,  // The one item stands for something outside the pickle.
  };

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string_view text;
  std::vector<const PickleValue*> items;
  // Of an object, and null if it has none.
  const PickleValue* callable = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;
};

// Refers to the bytes that it was read from.
class Pickle {
 public:
  // Reads one pickle of protocol 1 to 5. Throws InputError with a cause.
  explicit Pickle(ByteReader& reader);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  [[nodiscard]] const PickleValue& root() const { return *root_; }
  [[nodiscard]] const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
};

}  // namespace qat
