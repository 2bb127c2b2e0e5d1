#include "formats/photo.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "formats/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr std::string_view kPngStart = "\x89PNG";
constexpr std::string_view kJpegStart = "\xff\xd8\xff";

Tensor blank_photo(int64_t height, int64_t width) {
  require(height > 0 && width > 0 && height <= kMaxPixels / width,
          "it has {} by {} pixels, and a photo may have {} in all", width, height, kMaxPixels);
  return Tensor::allocate(DType::U8, {height, width, 3});
}

Tensor decode_png(const Bytes& file) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> owner(&image, png_image_free);
  const auto check = [&](int succeeded) {
    require(succeeded != 0, "its PNG is damaged: {}", std::string_view(image.message));
  };
  check(png_image_begin_read_from_memory(&image, file.data(), file.size()));
  Tensor photo = blank_photo(image.height, image.width);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  std::vector<uint8_t> pixels(photo.count() / 3 * 4);
  check(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr));
  for (int64_t i = 0; i < photo.count() / 3; ++i) {
    std::copy_n(&pixels[4 * i], 3, photo.mutable_data<uint8_t>() + 3 * i);
  }
  return photo;
}

Tensor decode_jpeg(const Bytes& file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    require(status == 0, "its JPEG cannot be read: {}", tjGetErrorStr2(decoder.get()));
  };
  int width = 0;
  int height = 0;
  int ignored = 0;
  check(tjDecompressHeader3(decoder.get(), file.data(), file.size(), &width, &height, &ignored,
                            &ignored));
  Tensor photo = blank_photo(height, width);
  check(tjDecompress2(decoder.get(), file.data(), file.size(), photo.mutable_data<uint8_t>(), width,
                      0, height, TJPF_RGB, TJFLAG_LIMITSCANS));
  return photo;
}

/// Exif's number for how the camera was held; 1 is upright.
int orientation_of(const Bytes& jpeg) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(jpeg.data(), static_cast<unsigned>(jpeg.size())), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
             ? exif_get_short(entry->data, exif_data_get_byte_order(data.get()))
             : 1;
}

Tensor upright(const Tensor& photo, int orientation) {
  if (orientation < 2 || orientation > 8) {
    return photo;
  }
  const bool is_sideways = orientation >= 5;
  const bool reverses_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const int64_t height = photo.shape()[0];
  const int64_t width = photo.shape()[1];
  Tensor turned = is_sideways ? blank_photo(width, height) : blank_photo(height, width);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = reverses_rows ? height - 1 - row : row;
      const int64_t x = reverses_columns ? width - 1 - column : column;
      std::copy_n(
          photo.data<uint8_t>() + 3 * (row * width + column), 3,
          turned.mutable_data<uint8_t>() + 3 * (is_sideways ? x * height + y : y * width + x));
    }
  }
  return turned;
}

}  // namespace

bool has_photo_extension(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

bool looks_like_photo(const Bytes& file) {
  return file.view().starts_with(kPngStart) || file.view().starts_with(kJpegStart);
}

Tensor parse_photo(const Bytes& file) {
  if (file.view().starts_with(kPngStart)) {
    return decode_png(file);
  }
  require(looks_like_photo(file), "it is neither a PNG nor a JPEG; save it as one of those");
  return upright(decode_jpeg(file), orientation_of(file));
}

}  // namespace aneroid
