#pragma once

// The entropy-coded part of a baseline JPEG, which takes most of the time to decode. This reader is
// faster than libjpeg's, above all where blocks need only be passed over. It handles flawless data
// alone, and leaves the verdict on anything else to libjpeg.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace qat {

class HuffmanTable {
 public:
  static constexpr int kLookupBits = 11;
  static constexpr int kMaxCodeBits = 16;

  // What a code, or a run of codes, does together with the value bits that follow each.
  struct Step {
    uint8_t bits = 0;     // 0 if the code is longer than the lookup.
    uint8_t advance = 0;  // In coefficients, plus kEndOfBlock at that code.
    uint16_t mask = 0;    // Of the value bits.
  };
  static constexpr int kEndOfBlock = 128;

  // As a DHT segment has them: how many codes have each length from 1 on, then their symbols. They
  // must form a prefix code.
  void assign(std::span<const uint8_t, kMaxCodeBits> counts, const uint8_t* symbols, bool is_ac);

  // These take the upcoming bits, the first of them highest.
  [[nodiscard]] Step short_code(uint64_t bits) const { return steps_[bits >> (64 - kLookupBits)]; }
  [[nodiscard]] Step run_of_codes(uint64_t bits) const { return runs_[bits >> (64 - kLookupBits)]; }
  // No bits if there is no such code.
  [[nodiscard]] Step long_code(uint64_t bits) const;

 private:
  [[nodiscard]] Step step_of(int length, uint8_t symbol) const;
  void chain_codes();

  std::array<Step, 1U << kLookupBits> steps_;
  std::array<Step, 1U << kLookupBits> runs_;
  std::array<uint8_t, kMaxCodeBits> counts_ = {};
  std::vector<uint8_t> symbols_;
  bool is_ac_ = false;
};

class HuffmanScan {
 public:
  static constexpr int kMaxComponents = 4;
  static constexpr int kMaxBlocksInMcu = 10;

  struct BlockCoding {
    const HuffmanTable* dc = nullptr;
    const HuffmanTable* ac = nullptr;
    int component = 0;
  };

  using Block = int16_t[64];

  // `bytes` run from the scan's start to the file's end. Returns false unless the scan is followed
  // by the end-of-image marker.
  bool start(std::string_view bytes, std::vector<BlockCoding> mcu, int64_t restart_interval);

  // Reads one MCU (minimum coded unit: the blocks of all components at one place) into `blocks`,
  // which must hold zeros, or passes over it if they are null.
  void read_mcu(Block* const* blocks);

  // Passes over the rest of `mcus`. Returns whether the whole scan was flawless.
  bool finish(int64_t mcus);

 private:
  bool unstuff(std::string_view bytes);
  [[nodiscard]] bool at_end_of_interval() const;
  void restart();

  std::vector<uint8_t> data_;           // Without stuffed bytes and markers.
  std::vector<int64_t> interval_ends_;  // In bits, for each restart interval.
  std::vector<BlockCoding> mcu_;
  int64_t restart_interval_ = 0;

  int64_t position_ = 0;  // In bits.
  size_t interval_ = 0;
  int64_t mcus_read_ = 0;
  std::array<uint16_t, kMaxComponents> last_dc_ = {};
  bool flawless_ = true;
};

}  // namespace qat
