#include "core/io/tensor_files/pickle.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

namespace qat {
namespace {

using enum PickleValue::Kind;
using Items = std::vector<const PickleValue*>;

// Describing one tensor takes about 30 instructions.
constexpr int64_t kMaxInstructions = 5'000'000;

// The names are those of Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kLong = 'L',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

[[noreturn]] void fail() { throw InputError("its pickle is damaged"); }

PickleValue integer_value(int64_t number) { return {.kind = kInteger, .integer = number}; }

PickleValue text_value(std::string_view text) { return {.kind = kText, .text = text}; }

PickleValue twos_complement_value(std::string_view bytes) {
  if (bytes.size() > sizeof(int64_t)) return {};
  if (bytes.empty()) return integer_value(0);
  int64_t number = static_cast<uint8_t>(bytes.back()) >= 0x80 ? -1 : 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return integer_value(number);
}

PickleValue decimal_value(std::string_view digits) {
  int64_t number = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return result.ec == std::errc() ? integer_value(number) : PickleValue();
}

class Machine {
 public:
  Machine(ByteReader& reader, std::deque<PickleValue>& values) : reader_(reader), values_(values) {}

  const PickleValue* run() {
    for (int64_t count = 0; count < kMaxInstructions; ++count) {
      const auto opcode = static_cast<Opcode>(reader_.read<uint8_t>());
      if (opcode == Opcode::kStop) return pop();
      if (!load_scalar(opcode) && !fill_container(opcode) && !record_call(opcode) &&
          !keep_books(opcode)) {
        throw InputError("its pickle has the unknown instruction {:#04x}",
                         static_cast<int>(opcode));
      }
    }
    throw InputError("its pickle has more than {} instructions", kMaxInstructions);
  }

 private:
  // Each of the next four methods runs one family of opcodes, and returns false for any other.
  bool load_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
      case Opcode::kNewTrue:
      case Opcode::kNewFalse:
        return push({});
      case Opcode::kBinFloat:
        return push_other(sizeof(double));
      case Opcode::kShortBinBytes:
        return push_other(reader_.read<uint8_t>());
      case Opcode::kBinBytes:
        return push_other(reader_.read<uint32_t>());
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8:
        return push_other(reader_.read<uint64_t>());
      case Opcode::kBinInt1:
        return push(integer_value(reader_.read<uint8_t>()));
      case Opcode::kBinInt2:
        return push(integer_value(reader_.read<uint16_t>()));
      case Opcode::kBinInt:
        return push(integer_value(reader_.read<int32_t>()));
      case Opcode::kLong1:
        return push(twos_complement_value(reader_.take_counted<uint8_t>()));
      case Opcode::kLong4:
        return push(twos_complement_value(reader_.take_counted<uint32_t>()));
      case Opcode::kInt:
      case Opcode::kLong:
        return push(decimal_value(reader_.take_line()));
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode:
        return push(text_value(reader_.take_counted<uint8_t>()));
      case Opcode::kBinString:
      case Opcode::kBinUnicode:
        return push(text_value(reader_.take_counted<uint32_t>()));
      case Opcode::kBinUnicode8:
        return push(text_value(reader_.take_counted<uint64_t>()));
      default:
        return false;
    }
  }

  bool fill_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::kEmptyDict:
        return push({.kind = kObject});
      case Opcode::kEmptyTuple:
      case Opcode::kEmptyList:
      case Opcode::kEmptySet:
        return push({.kind = kSequence});
      case Opcode::kTuple1:
        return push({.kind = kSequence, .items = pop(1)});
      case Opcode::kTuple2:
        return push({.kind = kSequence, .items = pop(2)});
      case Opcode::kTuple3:
        return push({.kind = kSequence, .items = pop(3)});
      case Opcode::kTuple:
      case Opcode::kFrozenSet:
        return push({.kind = kSequence, .items = pop_to_mark()});
      case Opcode::kAppend:
        return append(pop(1));
      case Opcode::kAppends:
      case Opcode::kAddItems:
        return append(pop_to_mark());
      case Opcode::kSetItem:
        return set_items(pop(2));
      case Opcode::kSetItems:
        return set_items(pop_to_mark());
      default:
        return false;
    }
  }

  bool record_call(Opcode opcode) {
    switch (opcode) {
      case Opcode::kGlobal: {
        const PickleValue* scope = &values_.emplace_back(text_value(reader_.take_line()));
        return push({.kind = kGlobal, .text = reader_.take_line(), .items = {scope}});
      }
      case Opcode::kStackGlobal: {
        const Items names = pop(2);
        return push({.kind = kGlobal, .text = names[1]->text, .items = {names[0]}});
      }
      case Opcode::kReduce:
      case Opcode::kNewObj:
      case Opcode::kNewObjEx: {
        const Items call = pop(opcode == Opcode::kNewObjEx ? 3 : 2);
        return push({.kind = kObject, .callable = call[0], .arguments = call[1]});
      }
      case Opcode::kObj:
        pop_to_mark();
        return push({.kind = kObject});
      case Opcode::kBuild: {
        const PickleValue* state = pop();
        top()->state = state;
        return true;
      }
      case Opcode::kBinPersId:
        return push({.kind = kPersistentId, .items = pop(1)});
      default:
        return false;
    }
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProto:
      case Opcode::kFrame:
        reader_.take(opcode == Opcode::kProto ? 1 : sizeof(uint64_t));
        break;
      case Opcode::kMark:
        marks_.push_back(stack_.size());
        break;
      case Opcode::kPop:
        pop();
        break;
      case Opcode::kPopMark:
        pop_to_mark();
        break;
      case Opcode::kDup:
        stack_.push_back(top());
        break;
      case Opcode::kBinPut:
      case Opcode::kLongBinPut:
        memo_.insert_or_assign(memo_key(opcode == Opcode::kLongBinPut), top());
        break;
      case Opcode::kMemoize:
        memo_.insert_or_assign(memo_.size(), top());
        break;
      case Opcode::kBinGet:
      case Opcode::kLongBinGet: {
        const auto found = memo_.find(memo_key(opcode == Opcode::kLongBinGet));
        if (found == memo_.end()) fail();
        stack_.push_back(found->second);
        break;
      }
      default:
        return false;
    }
    return true;
  }

  size_t memo_key(bool wide) { return wide ? reader_.read<uint32_t>() : reader_.read<uint8_t>(); }

  bool push(PickleValue value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  bool push_other(uint64_t size) {
    reader_.take(size);
    return push({});
  }

  // What is appended to an instance, such as a deque, is of no use here.
  bool append(const Items& items) {
    PickleValue& target = *top();
    if (target.kind == kSequence)
      target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  bool set_items(const Items& items) {
    PickleValue& target = *top();
    if (target.kind != kObject || items.size() % 2 != 0) fail();
    target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  [[nodiscard]] size_t above_mark() const {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }

  PickleValue* top() {
    if (above_mark() == 0) fail();
    return stack_.back();
  }

  const PickleValue* pop() { return pop(1).front(); }

  Items pop(size_t count) {
    if (count > above_mark()) fail();
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) fail();
    Items items = pop(above_mark());
    marks_.pop_back();
    return items;
  }

  ByteReader& reader_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, PickleValue*> memo_;
};

}  // namespace

Pickle::Pickle(ByteReader& reader) : root_(Machine(reader, values_).run()) {}

}  // namespace qat
