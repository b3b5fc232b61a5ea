#include "data/codecs/jpeg.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

// clang-format off: jpeglib.h needs cstdio, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/codecs/codec.h"
#include "data/codecs/exif.h"
#include "data/codecs/huffman_scan.h"

#if !defined(LIBJPEG_TURBO_VERSION_NUMBER) || LIBJPEG_TURBO_VERSION_NUMBER < 2001000
#error "qat-train needs libjpeg-turbo 2.1 or later"
#endif

// How libjpeg's entropy decoder begins, unchanged since version 6. Its own declaration is in
// jpegint.h, which few distributions install.
struct jpeg_entropy_decoder {  // NOLINT(readability-identifier-naming)
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

namespace qat {
namespace {

// A progressive file has about ten. Each costs a pass over the image, and takes only a few bytes.
constexpr int kMaxScans = 500;
// Some cameras leave a few bytes after a scan.
constexpr int kMaxSpareBytes = 32;
// Chroma is interpolated, so a window's pixels depend on this many beside it.
constexpr int64_t kUpsamplingMargin = 4;

// libjpeg keeps nothing in its frames that jpeg_destroy does not free, so exceptions may cross
// them.
[[noreturn]] void fail(j_common_ptr common) {
  if (common->err->msg_code == JWRN_JPEG_EOF) throw DecodeError("it is a truncated JPEG");
  std::array<char, JMSG_LENGTH_MAX> message = {};
  common->err->format_message(common, message.data());
  throw DecodeError("it is a damaged or unsupported JPEG ({})", message.data());
}

// A scan that ends long before its data does has lost its place. Padding is one byte repeated.
bool leaves_data_unread(const jpeg_decompress_struct& info) {
  if (info.input_scan_number == 0 || info.err->msg_parm.i[0] <= kMaxSpareBytes) return false;
  const JOCTET* end = info.src->next_input_byte;
  return std::count(end - kMaxSpareBytes / 2, end, end[-1]) != kMaxSpareBytes / 2;
}

// libjpeg only warns of missing data, and makes up grey pixels in its place.
void judge_warning(j_common_ptr common, int /*level*/) {
  constexpr std::array kDamage = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                  JWRN_MUST_RESYNC};
  const int code = common->err->msg_code;
  if (std::ranges::find(kDamage, code) != kDamage.end() ||
      (code == JWRN_EXTRANEOUS_DATA &&
       leaves_data_unread(*reinterpret_cast<j_decompress_ptr>(common)))) {
    fail(common);
  }
}

void limit_scans(j_common_ptr common) {
  if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMaxScans) {
    throw DecodeError("its scans are past the limit of {}", kMaxScans);
  }
}

// One for each file, since libjpeg would lend a file that lacks tables those of the file before.
class Decompressor {
 public:
  // Delegates, so that the destructor runs if the header is bad.
  explicit Decompressor(std::string_view bytes, bool keeps_exif = false) : Decompressor() {
    jpeg_mem_src(&info, reinterpret_cast<const JOCTET*>(bytes.data()), bytes.size());
    if (keeps_exif) jpeg_save_markers(&info, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&info, TRUE);
    check_pixel_limit({info.image_width, info.image_height});
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  void start(int reduction) {
    info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_RGB;
    info.scale_num = 1;
    info.scale_denom = reduction;
    jpeg_start_decompress(&info);
  }

  void read_rows(int64_t count, Image& image) {
    image.reset({.width = info.output_width, .height = count});
    if (info.out_color_space == JCS_CMYK) {
      read_cmyk_rows(image);
      return;
    }
    std::vector<JSAMPROW> rows(count);
    for (int64_t y = 0; y < count; ++y) rows[y] = image.row(y);
    for (int64_t y = 0; y < count;) y += jpeg_read_scanlines(&info, &rows[y], count - y);
  }

  jpeg_decompress_struct info = {};

 private:
  Decompressor() {
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    jpeg_create_decompress(&info);
    info.progress = &progress_;
  }

  // Like Pillow, this takes the inks to be inverted, as Adobe stores them, and ignores profiles.
  void read_cmyk_rows(Image& image) {
    std::vector<JSAMPLE> inks(size_t{4} * info.output_width);
    for (int64_t y = 0; y < image.extent().height; ++y) {
      JSAMPROW row = inks.data();
      jpeg_read_scanlines(&info, &row, 1);
      uint8_t* colour = image.row(y);
      for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
        for (size_t ink = pixel; ink < pixel + 3; ++ink) {
          *colour++ = static_cast<uint8_t>((inks[ink] * inks[pixel + 3] + 127) / 255);
        }
      }
    }
  }

  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {.progress_monitor = limit_scans};
};

bool is_baseline(const jpeg_decompress_struct& info) {
  return info.progressive_mode == FALSE && info.arith_code == FALSE && info.data_precision == 8 &&
         info.comps_in_scan == info.num_components && info.Ss == 0 && info.Se == DCTSIZE2 - 1;
}

}  // namespace

JpegHeader read_jpeg_header(std::string_view bytes) {
  const Decompressor jpeg(bytes, /*keeps_exif=*/true);
  // libjpeg cannot shrink a lossless JPEG, whose Ss is a predictor from 1 to 7. The first scan of
  // any other starts at coefficient 0.
  JpegHeader header = {.extent = {jpeg.info.image_width, jpeg.info.image_height},
                       .reducible = jpeg.info.Ss == 0};
  for (const auto* marker = jpeg.info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (header.exif.empty() && data.starts_with(kExifPrefix)) {
      header.exif = data.substr(kExifPrefix.size());
    }
  }
  return header;
}

void decode_jpeg(std::string_view bytes, int reduction, Image& image) {
  Decompressor jpeg(bytes);
  jpeg.start(reduction);
  jpeg.read_rows(jpeg.info.output_height, image);
  jpeg_finish_decompress(&jpeg.info);
}

// Takes the place of libjpeg's entropy decoder.
class JpegWindowDecoder::Coefficients {
 public:
  // After jpeg_start_decompress, which has checked the tables, and jpeg_crop_scanline.
  bool attach(jpeg_decompress_struct& info, int64_t left, int reduction) {
    std::vector<HuffmanScan::BlockCoding> mcu;
    for (int block = 0; block < info.blocks_in_MCU; ++block) {
      const int component = info.MCU_membership[block];
      const int dc = info.cur_comp_info[component]->dc_tbl_no;
      const int ac = info.cur_comp_info[component]->ac_tbl_no;
      assign(dc_tables_.at(dc), *info.dc_huff_tbl_ptrs[dc], /*is_ac=*/false);
      assign(ac_tables_.at(ac), *info.ac_huff_tbl_ptrs[ac], /*is_ac=*/true);
      mcu.push_back({&dc_tables_[dc], &ac_tables_[ac], component});
    }
    const int mcu_width =
        DCTSIZE / reduction * (info.comps_in_scan == 1 ? 1 : info.max_h_samp_factor);
    first_column_ = left / mcu_width;
    last_column_ = (left + info.output_width - 1) / mcu_width;
    column_ = 0;
    info.client_data = this;
    info.entropy->decode_mcu = decode_mcu;
    const auto* scan = reinterpret_cast<const char*>(info.src->next_input_byte);
    return scan_.start({scan, info.src->bytes_in_buffer}, std::move(mcu), info.restart_interval);
  }

  bool finish(const jpeg_decompress_struct& info) {
    return scan_.finish(int64_t{info.MCUs_per_row} * info.MCU_rows_in_scan);
  }

 private:
  static void assign(HuffmanTable& table, const JHUFF_TBL& given, bool is_ac) {
    table.assign(std::span(given.bits).subspan<1>(), given.huffval, is_ac);
  }

  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    Coefficients& self = *static_cast<Coefficients*>(info->client_data);
    const bool wanted = self.column_ >= self.first_column_ && self.column_ <= self.last_column_;
    self.scan_.read_mcu(wanted ? blocks : nullptr);
    if (++self.column_ == info->MCUs_per_row) self.column_ = 0;
    return TRUE;
  }

  std::array<HuffmanTable, NUM_HUFF_TBLS> dc_tables_;
  std::array<HuffmanTable, NUM_HUFF_TBLS> ac_tables_;
  HuffmanScan scan_;
  // In MCUs (minimum coded units), the groups of blocks in which a scan runs across the image.
  int64_t first_column_ = 0;
  int64_t last_column_ = 0;
  int64_t column_ = 0;
};

JpegWindowDecoder::JpegWindowDecoder() : coefficients_(std::make_unique<Coefficients>()) {}
JpegWindowDecoder::~JpegWindowDecoder() = default;

std::optional<ImageView> JpegWindowDecoder::decode(std::string_view bytes, int reduction,
                                                   const CropBox& window, Image& image) {
  Decompressor jpeg(bytes);
  if (!is_baseline(jpeg.info)) return std::nullopt;
  jpeg.start(reduction);
  const int64_t right =
      std::min<int64_t>(window.left + window.width + kUpsamplingMargin, jpeg.info.output_width);
  auto left = static_cast<JDIMENSION>(std::max<int64_t>(window.left - kUpsamplingMargin, 0));
  auto width = static_cast<JDIMENSION>(right - left);
  // This moves `left` back to the start of an MCU.
  jpeg_crop_scanline(&jpeg.info, &left, &width);
  if (!coefficients_->attach(jpeg.info, left, reduction)) return std::nullopt;
  jpeg_skip_scanlines(&jpeg.info, window.top);
  jpeg.read_rows(window.height, image);
  if (!coefficients_->finish(jpeg.info)) return std::nullopt;
  return image.view().part({window.left - left, 0, window.width, window.height});
}

bool JpegWindowDecoder::is_plain(std::string_view bytes) {
  Decompressor jpeg(bytes);
  const J_COLOR_SPACE space = jpeg.info.jpeg_color_space;
  if (!is_baseline(jpeg.info) || (space != JCS_YCbCr && space != JCS_GRAYSCALE)) return false;
  jpeg.start(1);
  return coefficients_->attach(jpeg.info, 0, 1) && coefficients_->finish(jpeg.info);
}

}  // namespace qat
