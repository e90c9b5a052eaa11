#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

/// Files that are read by mapping and written atomically. Errors name the file.
namespace onnxfold {

/// A regular file's bytes. Large files are mapped: reading one that has shrunk since raises SIGBUS.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(text_)); }
  std::string_view text() const { return text_; }
  /// Takes the pages of the range, and some around it, out of the process's memory. They stay readable.
  void release(std::span<const std::byte> range) const;

 private:
  std::string_view text_;
  std::string copy_;
  void* mapping_ = nullptr;
};

/// A file that is written beside its destination under a hidden name. Unless committed, it leaves nothing.
class AtomicFile {
 public:
  /// It gets the permissions of the file that it replaces, or else those of `kin`, if that exists.
  explicit AtomicFile(std::filesystem::path destination, const std::filesystem::path& kin = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::filesystem::path& destination() const { return destination_; }
  /// Where the bytes are until `commit`.
  const std::filesystem::path& temporaryPath() const { return temporary_; }

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Sets the size, and claims the space at once where the file system can.
  void reserve(uint64_t size);
  /// These two may be called from several threads.
  void writeAt(uint64_t offset, std::span<const std::byte> bytes) const;
  /// Sends a range on its way to the disk, so that `flush` has less to wait for.
  void startFlush(uint64_t offset, uint64_t size) const;
  /// Takes the other file's contents, sharing its blocks where the file system can.
  void copyFrom(const AtomicFile& other);
  void flush();
  /// Flushes, then replaces the destination in one step.
  void commit();

  /// Whether the path has the form of a `temporaryPath`.
  static bool isTemporary(const std::filesystem::path& path);
  /// Removes what killed processes left beside `destination` while they wrote it.
  static void removeAbandoned(const std::filesystem::path& destination);

 private:
  friend void removeTemporaryFiles() noexcept;
  [[noreturn]] void failToWrite(int error) const;
  void forget();

  std::filesystem::path destination_, temporary_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  bool isFlushed_ = false;
  bool isCommitted_ = false;
  /// The uncommitted files of the process form a list.
  AtomicFile* next_ = nullptr;
};

/// While one lives, its thread takes no signal and `removeTemporaryFiles` waits: for commits that belong together.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

/// Removes every uncommitted AtomicFile of the process. Async-signal-safe: for a handler that then ends the process.
void removeTemporaryFiles() noexcept;

std::string readFile(const std::filesystem::path& path);
/// Atomically.
void writeFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace onnxfold
