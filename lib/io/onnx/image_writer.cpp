#include "io/onnx/image_writer.h"

#include <atomic>
#include <future>

namespace onnxfold {
namespace {

/// A thread takes about this much at a time, and sends it to the disk when it has written it.
constexpr uint64_t kChunkBytes = 2 << 20;
/// Smaller pieces are gathered into one write.
constexpr size_t kGatherBytes = 128 << 10;

/// A run of inserts, each with the bytes before it.
struct Chunk {
  size_t firstInsert, endInsert;
  uint64_t offset;
};

std::vector<Chunk> splitIntoChunks(const FileImage& image) {
  std::vector<Chunk> chunks;
  Chunk open{0, 0, 0};
  uint64_t inserted = 0;
  for (const FileImage::Insert& insert : image.inserts) {
    inserted += insert.tensor.byteSize();
    ++open.endInsert;
    const uint64_t end = insert.at + inserted;
    if (end - open.offset < kChunkBytes && open.endInsert < image.inserts.size()) continue;
    chunks.push_back(open);
    open = {open.endInsert, open.endInsert, end};
  }
  return chunks;
}

/// Writes pieces one after the other, from an offset on.
class Cursor {
 public:
  Cursor(const AtomicFile& file, uint64_t offset) : file_(&file), offset_(offset), flushedTo_(offset) {}

  void write(std::span<const std::byte> piece) {
    if (gathered_.size() + piece.size() > kGatherBytes) writeGathered();
    if (piece.size() > kGatherBytes) return writeNow(piece);
    gathered_.insert(gathered_.end(), piece.begin(), piece.end());
  }

  void finish() {
    writeGathered();
    startFlush();
  }

 private:
  void writeGathered() {
    writeNow(gathered_);
    gathered_.clear();
  }

  void writeNow(std::span<const std::byte> piece) {
    file_->writeAt(offset_, piece);
    offset_ += piece.size();
    if (offset_ - flushedTo_ >= 2 * kChunkBytes) startFlush();
  }

  void startFlush() {
    file_->startFlush(flushedTo_, offset_ - flushedTo_);
    flushedTo_ = offset_;
  }

  const AtomicFile* file_;
  uint64_t offset_, flushedTo_;
  std::vector<std::byte> gathered_;
};

}  // namespace

void writeImage(const FileImage& image, AtomicFile& file, const Progress& progress) {
  const auto bytes = std::as_bytes(std::span(image.bytes));
  const std::vector<Chunk> chunks = splitIntoChunks(image);
  file.reserve(image.size());

  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> written = 0;
  const auto writeChunk = [&](const Chunk& chunk, const Progress& report) {
    Cursor cursor(file, chunk.offset);
    for (size_t i = chunk.firstInsert; i < chunk.endInsert; ++i) {
      const size_t from = i == 0 ? 0 : image.inserts[i - 1].at;
      cursor.write(bytes.subspan(from, image.inserts[i].at - from));
      image.inserts[i].tensor.stream([&](std::span<const std::byte> piece) {
        cursor.write(piece);
        written += piece.size();
        if (report) report("writing", written, image.insertedBytes);
      });
    }
    cursor.finish();
  };
  const auto work = [&](const Progress& report) {
    try {
      for (size_t i = next++; i < chunks.size(); i = next++) writeChunk(chunks[i], report);
    } catch (...) {
      next = chunks.size();
      throw;
    }
  };

  // One more thread is enough, since a file takes one write at a time, and each thread may hold a large lazy tensor.
  const auto policy = chunks.size() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  std::future<void> second = std::async(policy, work, Progress());
  work(progress);
  second.get();
  const auto tail = bytes.subspan(image.inserts.empty() ? 0 : image.inserts.back().at);
  file.writeAt(image.size() - tail.size(), tail);
}

std::string imageBytes(const FileImage& image) {
  std::string bytes;
  bytes.reserve(image.size());
  size_t from = 0;
  for (const FileImage::Insert& insert : image.inserts) {
    bytes.append(image.bytes, from, insert.at - from);
    insert.tensor.stream([&](std::span<const std::byte> piece) {
      bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
    from = insert.at;
  }
  bytes.append(image.bytes, from);
  return bytes;
}

}  // namespace onnxfold
