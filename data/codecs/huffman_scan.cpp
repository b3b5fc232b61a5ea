#include "data/codecs/huffman_scan.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

namespace qat {
namespace {

using Step = HuffmanTable::Step;

constexpr int kLastCoefficient = 63;
constexpr int kEndOfBlock = HuffmanTable::kEndOfBlock;

// The end of the data is checked once an MCU, and a coefficient takes at most 31 bits.
constexpr size_t kOverrunBytes = HuffmanScan::kMaxBlocksInMcu * 64 * 4 + 32;

// Where in a block each coefficient of the stream belongs.
constexpr std::array<uint8_t, 64> kZigzag = [] {
  std::array<uint8_t, 64> order = {};
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int along = std::max(diagonal - 7, 0); along <= std::min(diagonal, 7); ++along) {
      const int row = diagonal % 2 == 1 ? along : diagonal - along;
      order.at(next++) = static_cast<uint8_t>(8 * row + diagonal - row);
    }
  }
  return order;
}();

// Holds at least 56 bits after refill(). A step takes at most 31, so the next code can be looked up
// before the next refill, which keeps that off the critical path.
class BitReader {
 public:
  BitReader(const uint8_t* data, int64_t position) : next_(data + position / 8) {
    refill();
    drop(position % 8);
  }

  void refill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
    bits_ |= word >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56U;
  }

  void drop(uint64_t count) {
    bits_ <<= count;
    count_ -= count;
  }

  // Values whose first bit is 0 are negative.
  int32_t take_value(Step step) {
    const auto value = static_cast<int32_t>(std::rotl(bits_, step.bits) & step.mask);
    drop(step.bits);
    return value - (((2 * value - step.mask) >> 31) & step.mask);
  }

  [[nodiscard]] uint64_t bits() const { return bits_; }
  [[nodiscard]] int64_t position(const uint8_t* data) const {
    return 8 * (next_ - data) - static_cast<int64_t>(count_);
  }

 private:
  const uint8_t* next_;
  uint64_t bits_ = 0;
  uint64_t count_ = 0;
};

[[gnu::always_inline]] inline Step next_step(BitReader& reader, const HuffmanTable& table) {
  const Step step = table.short_code(reader.bits());
  reader.refill();
  if (step.bits == 0) [[unlikely]] {
    return table.long_code(reader.bits());
  }
  return step;
}

bool ends_block_properly(int last) { return last == kLastCoefficient || last >= kEndOfBlock; }

// These two return false for a flaw.
[[gnu::always_inline]] inline bool read_ac(BitReader& reader, const HuffmanTable& table,
                                           int16_t* block) {
  for (int last = 0;;) {
    const Step step = next_step(reader, table);
    const int32_t value = reader.take_value(step);
    last += step.advance;
    if (last >= kLastCoefficient) {
      if (last == kLastCoefficient) block[kLastCoefficient] = static_cast<int16_t>(value);
      return ends_block_properly(last);
    }
    block[kZigzag[last]] = static_cast<int16_t>(value);
  }
}

[[gnu::always_inline]] inline bool skip_ac(BitReader& reader, const HuffmanTable& table) {
  int last = 0;
  while (last < kLastCoefficient) {
    Step step = table.run_of_codes(reader.bits());
    reader.refill();
    // A full block has no end code, so near its end a run may reach into the next block.
    if ((last + step.advance) % unsigned{kEndOfBlock} >= kLastCoefficient) [[unlikely]] {
      step = next_step(reader, table);
    }
    reader.drop(step.bits);
    last += step.advance;
  }
  return ends_block_properly(last);
}

}  // namespace

void HuffmanTable::assign(std::span<const uint8_t, kMaxCodeBits> counts, const uint8_t* symbols,
                          bool is_ac) {
  const std::span all_symbols(symbols, std::accumulate(counts.begin(), counts.end(), size_t{0}));
  // Most files have the tables that the standard suggests.
  if (is_ac == is_ac_ && std::ranges::equal(counts, counts_) &&
      std::ranges::equal(all_symbols, symbols_)) {
    return;
  }
  std::ranges::copy(counts, counts_.begin());
  symbols_.assign(all_symbols.begin(), all_symbols.end());
  is_ac_ = is_ac;

  auto unfilled = steps_.begin();
  for (int length = 1; length <= kLookupBits; ++length) {
    for (int code = 0; code < counts[length - 1]; ++code) {
      unfilled = std::fill_n(unfilled, 1 << (kLookupBits - length), step_of(length, *symbols++));
    }
  }
  std::fill(unfilled, steps_.end(), Step());
  if (is_ac) chain_codes();
}

HuffmanTable::Step HuffmanTable::step_of(int length, uint8_t symbol) const {
  const int zeros = symbol / 16;
  const int value_bits = symbol % 16;
  const bool ends_block = is_ac_ && value_bits == 0 && zeros != 15;
  return {.bits = static_cast<uint8_t>(length + value_bits),
          .advance = static_cast<uint8_t>(ends_block ? kEndOfBlock : zeros + 1),
          .mask = static_cast<uint16_t>((1 << value_bits) - 1)};
}

// A run is all the codes that lie wholly within the lookup.
void HuffmanTable::chain_codes() {
  for (size_t start = 0; start < runs_.size(); ++start) {
    Step run;
    while (run.bits < kLookupBits && run.advance < kEndOfBlock) {
      const Step step = steps_[(start << run.bits) % steps_.size()];
      const int code_end = run.bits + step.bits - std::bit_width(step.mask);
      const bool fills_block = run.advance + step.advance % kEndOfBlock >= kLastCoefficient;
      if (step.bits == 0 || code_end > kLookupBits || fills_block) break;
      run.bits += step.bits;
      run.advance += step.advance;
    }
    // No block has room for this, so the reader falls back on a single code.
    if (run.bits == 0) run.advance = kLastCoefficient;
    runs_[start] = run;
  }
}

HuffmanTable::Step HuffmanTable::long_code(uint64_t bits) const {
  uint64_t first_code = 0;
  size_t first_symbol = 0;
  for (int length = 1; length <= kMaxCodeBits; ++length) {
    const uint64_t rank = (bits >> (64 - length)) - first_code;
    const uint8_t count = counts_[length - 1];
    if (rank < count) return step_of(length, symbols_[first_symbol + rank]);
    first_code = 2 * (first_code + count);
    first_symbol += count;
  }
  // This overruns any block.
  return {.advance = kLastCoefficient + 1};
}

bool HuffmanScan::start(std::string_view bytes, std::vector<BlockCoding> mcu,
                        int64_t restart_interval) {
  mcu_ = std::move(mcu);
  restart_interval_ = restart_interval;
  position_ = 0;
  interval_ = 0;
  mcus_read_ = 0;
  last_dc_ = {};
  flawless_ = unstuff(bytes);
  return flawless_;
}

bool HuffmanScan::unstuff(std::string_view bytes) {
  constexpr size_t kFirstRestart = 0xd0;
  constexpr size_t kEndOfImage = 0xd9;
  data_.clear();
  data_.reserve(bytes.size() + kOverrunBytes);
  interval_ends_.clear();
  while (true) {
    const size_t escape = bytes.find('\xff');
    if (escape == std::string_view::npos || escape + 1 == bytes.size()) return false;
    const size_t code = static_cast<uint8_t>(bytes[escape + 1]);
    const auto* plain = reinterpret_cast<const uint8_t*>(bytes.data());
    data_.insert(data_.end(), plain, plain + escape + (code == 0 ? 1 : 0));
    bytes.remove_prefix(escape + 2);
    if (code == 0) continue;
    const bool restarts = code == kFirstRestart + interval_ends_.size() % 8;
    interval_ends_.push_back(8 * std::ssize(data_));
    if (restarts) continue;
    data_.resize(data_.size() + kOverrunBytes);
    return code == kEndOfImage;
  }
}

bool HuffmanScan::at_end_of_interval() const { return interval_ends_[interval_] - position_ < 8; }

void HuffmanScan::restart() {
  flawless_ = at_end_of_interval() && interval_ + 1 < interval_ends_.size();
  if (flawless_) position_ = interval_ends_[interval_++];
  last_dc_ = {};
}

void HuffmanScan::read_mcu(Block* const* blocks) {
  if (flawless_ && restart_interval_ > 0 && mcus_read_ > 0 && mcus_read_ % restart_interval_ == 0) {
    restart();
  }
  ++mcus_read_;
  if (!flawless_) return;
  BitReader reader(data_.data(), position_);
  bool sound = true;
  for (const BlockCoding& coding : mcu_) {
    const Step step = next_step(reader, *coding.dc);
    sound &= step.bits != 0;
    const uint16_t dc = last_dc_[coding.component] += reader.take_value(step);
    if (blocks == nullptr) {
      sound &= skip_ac(reader, *coding.ac);
    } else {
      int16_t* block = **blocks++;
      block[0] = static_cast<int16_t>(dc);
      sound &= read_ac(reader, *coding.ac, block);
    }
  }
  position_ = reader.position(data_.data());
  flawless_ = sound && position_ <= interval_ends_[interval_];
}

bool HuffmanScan::finish(int64_t mcus) {
  while (flawless_ && mcus_read_ < mcus) read_mcu(nullptr);
  return flawless_ && at_end_of_interval() && interval_ + 1 == interval_ends_.size();
}

}  // namespace qat
