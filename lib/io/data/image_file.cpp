#include "io/data/image_file.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/base/file.h"
#include "io/data/foreign_file.h"
#include "io/naming_file.h"

namespace onnxfold {
namespace {

/// A decoder gives the shape, and fills `pixels` unless that is empty.
Shape decodePng(std::string_view bytes, int channels, std::span<std::byte> pixels) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> release(&image, png_image_free);
  const auto check = [&](int status) {
    require(status != 0, "is a corrupt PNG file: ", std::string_view(image.message));
  };
  check(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()));
  const Shape shape = {image.height, image.width, channels};
  if (pixels.empty()) return shape;
  require(elementCount(shape) == std::ssize(pixels), "has changed while it was read");
  image.format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  const png_color white{255, 255, 255};
  check(png_image_finish_read(&image, &white, pixels.data(), 0, nullptr));
  return shape;
}

/// ImageNet has some CMYK files. In them, 255 means no ink.
void printOnWhite(std::span<const unsigned char> inks, std::span<unsigned char> pixels) {
  const bool isGrey = pixels.size() * 4 == inks.size();
  auto next = pixels.begin();
  for (size_t at = 0; at < inks.size(); at += 4) {
    const auto light = [&](size_t colour) { return inks[at + colour] * inks[at + 3] / 255.0; };
    if (isGrey) *next++ = std::lround(0.299 * light(0) + 0.587 * light(1) + 0.114 * light(2));
    for (size_t colour = 0; !isGrey && colour < 3; ++colour) *next++ = std::lround(light(colour));
  }
}

Shape decodeJpeg(std::string_view bytes, int channels, std::span<std::byte> pixels) {
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&](int status) {
    require(status == 0, "cannot be read as JPEG: ", std::string_view(tj3GetErrorStr(decoder.get())));
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3DecompressHeader(decoder.get(), data, bytes.size()));
  const Shape shape = {tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH), channels};
  require(shape[0] > 0 && shape[1] > 0, "holds no image");
  if (pixels.empty()) return shape;
  require(elementCount(shape) == std::ssize(pixels), "has changed while it was read");
  const std::span out(reinterpret_cast<unsigned char*>(pixels.data()), pixels.size());
  const int colours = tj3Get(decoder.get(), TJPARAM_COLORSPACE);
  if (colours != TJCS_CMYK && colours != TJCS_YCCK) {
    check(tj3Decompress8(decoder.get(), data, bytes.size(), out.data(), 0, channels == 1 ? TJPF_GRAY : TJPF_RGB));
    return shape;
  }
  std::vector<unsigned char> inks(out.size() / channels * 4);
  check(tj3Decompress8(decoder.get(), data, bytes.size(), inks.data(), 0, TJPF_CMYK));
  printOnWhite(inks, out);
  return shape;
}

/// By its contents, since downloads often have the other extension.
Shape decode(const std::filesystem::path& path, int channels, std::span<std::byte> pixels) {
  return namingFile(path, [&] {
    const MappedFile file(path);
    const std::string_view bytes = file.text();
    if (bytes.starts_with("\x89PNG")) return decodePng(bytes, channels, pixels);
    if (bytes.starts_with("\xff\xd8")) return decodeJpeg(bytes, channels, pixels);
    require(!bytes.empty(), "is empty (0 bytes)");
    if (const auto verdict = nameFailedDownload(bytes)) badInput(*verdict);
    badInput("is neither a JPEG nor a PNG file");
  });
}

}  // namespace

bool isImageFile(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

Tensor readImage(const std::filesystem::path& path, bool isGrey) {
  const int channels = isGrey ? 1 : 3;
  return Tensor::lazy(ElementType::UInt8, decode(path, channels, {}), {},
                      [=](std::span<const Tensor>, std::span<std::byte> out) { decode(path, channels, out); });
}

}  // namespace onnxfold
