#include "tool/driver/run/images.h"

#include <algorithm>
#include <cmath>

#include "core/builder/builder.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"
#include "io/data/image_file.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

/// The grey with which YOLO's models are trained.
constexpr float kBorder = 114;

/// Bilinear with antialiasing, as Pillow and torchvision do it.
Tensor resized(const Tensor& pixels, int64_t height, int64_t width) {
  Builder builder;
  const Value& bytes = builder.input("pixels", ElementType::UInt8, Dims(pixels.shape().begin(), pixels.shape().end()));
  const ResizeParams params{.mode = ResizeParams::Mode::Linear,
                            .excludeOutside = true,
                            .antialias = true,
                            .sizes = {height, width, pixels.dim(2)}};
  builder.output("resized",
                 builder.add(Op::Resize, {&builder.add(Op::Cast, {&bytes}, CastParams{ElementType::Float})}, params));
  const Model model = builder.finish();
  return makeRunner(model, {.threads = 1, .shortLived = true})->run({{"pixels", pixels}})[0].tensor;
}

struct Frame {
  int64_t height, width, channels;
  bool isChannelsLast;
};

std::vector<float> framed(const Tensor& pixels, const Frame& frame, const ImageOptions& options, bool isFloat) {
  int64_t height = frame.height, width = frame.width;
  if (options.fit != ImageOptions::Fit::Stretch) {
    const auto [less, more] =
        std::minmax({static_cast<double>(height) / pixels.dim(0), static_cast<double>(width) / pixels.dim(1)});
    const double factor = options.fit == ImageOptions::Fit::Crop ? more : less;
    height = std::max(1L, std::lround(pixels.dim(0) * factor));
    width = std::max(1L, std::lround(pixels.dim(1) * factor));
  }
  const std::vector<float> source =
      (height == pixels.dim(0) && width == pixels.dim(1) ? pixels : resized(pixels, height, width)).toFloats();
  const int64_t top = (height - frame.height) / 2, left = (width - frame.width) / 2, area = frame.height * frame.width;
  std::vector<float> result(area * frame.channels);
  for (int64_t channel = 0; channel < frame.channels; ++channel) {
    const int64_t from = options.isBgr ? frame.channels - 1 - channel : channel;
    const double mean = options.mean[channel % options.mean.size()],
                 deviation = options.deviation[channel % options.deviation.size()];
    for (int64_t place = 0; place < area; ++place) {
      const int64_t y = place / frame.width + top, x = place % frame.width + left;
      const bool isInside = y >= 0 && y < height && x >= 0 && x < width;
      const float pixel = isInside ? source[(y * width + x) * frame.channels + from] : kBorder;
      result[frame.isChannelsLast ? place * frame.channels + channel : channel * area + place] =
          isFloat ? (pixel / 255 * options.white - mean) / deviation : std::round(pixel);
    }
  }
  return result;
}

}  // namespace

Tensor imageFor(const Value& input, const Shape* shape, const std::filesystem::path& path,
                const ImageOptions& options) {
  const ElementType type = input.type();
  const Dims dims = shape != nullptr ? Dims(shape->begin(), shape->end()) : input.shape().value_or(Dims());
  const auto holdsChannels = [](const Dim& size) { return size == 3 || size == 1; };
  const size_t rank = dims.size();
  require((rank == 3 || rank == 4) && (holdsChannels(dims[rank - 3]) || holdsChannels(dims.back())) &&
              (isFloating(type) || type == ElementType::UInt8),
          "input ", quote(input.name()), " is ", describe(input.facts()),
          ", which is no image with 1 or 3 channels; --test-shape can settle open sizes");
  const bool isChannelsLast = !holdsChannels(dims[rank - 3]);
  const size_t heightAxis = rank - (isChannelsLast ? 3 : 2);
  const int64_t channels = dims[rank - (isChannelsLast ? 1 : 3)].value();
  for (const std::vector<double>* list : {&options.mean, &options.deviation}) {
    require(list->size() == 1 || std::ssize(*list) == channels, "input ", quote(input.name()), " has ", channels,
            " channels, but ", list->size(), " numbers are given for them");
  }
  const Tensor pixels = readImage(path, channels == 1);
  const Frame frame{dims[heightAxis].constant().value_or(pixels.dim(0)),
                    dims[heightAxis + 1].constant().value_or(pixels.dim(1)), channels, isChannelsLast};
  Shape result =
      isChannelsLast ? Shape{frame.height, frame.width, channels} : Shape{channels, frame.height, frame.width};
  // A batch of a fixed size holds the picture several times.
  const int64_t batch = rank == 4 ? dims[0].constant().value_or(1) : 1;
  if (rank == 4) result.insert(result.begin(), batch);
  // The pixels are no input of the lazy tensor, which would count them as memory that it holds.
  return Tensor::lazy(type, result, {}, [=](std::span<const Tensor>, std::span<std::byte> out) {
    const std::vector<float> numbers = framed(pixels.materialized(), frame, options, isFloating(type));
    for (int64_t i = 0; i < batch; ++i) storeElements(numbers, type, out.data(), i * std::ssize(numbers));
  });
}

}  // namespace onnxfold
