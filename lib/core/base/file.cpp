#include "core/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>

#include "core/base/error.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// Smaller files are read, since a process may have only some ten thousand mappings.
constexpr size_t kSmallestMapping = 64 << 10;
/// Touching one byte may bring in a whole block of the page cache, which is at most this large.
constexpr size_t kLargestPage = 2 << 20;
constexpr std::string_view kTemporarySuffix = ".onnxfold-tmp";

/// Guards the list. A signal handler cannot take a mutex.
std::atomic_flag listLock;
AtomicFile* firstUncommitted = nullptr;
thread_local int uninterruptedDepth = 0;
thread_local sigset_t maskBefore;

void lockList(sigset_t& previousMask) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previousMask);
  const timespec pause{.tv_sec = 0, .tv_nsec = 100'000};
  while (listLock.test_and_set(std::memory_order_acquire)) nanosleep(&pause, nullptr);
}

void unlockList(const sigset_t& previousMask) {
  listLock.clear(std::memory_order_release);
  pthread_sigmask(SIG_SETMASK, &previousMask, nullptr);
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

std::string reason(int error) { return std::generic_category().message(error); }

[[noreturn]] void failOn(const fs::path& path, std::string cause) {
  Error error(Error::Kind::BadInput, std::move(cause));
  error.inFile(path.string());
  throw Error(error);
}

fs::path folderOf(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

/// Short enough that the suffixes fit into the longest file name.
std::string temporaryPrefix(const fs::path& destination) {
  return cat(".", destination.filename().string().substr(0, 160), ".");
}

std::string readAll(const fs::path& path, int descriptor, size_t size) {
  std::string contents(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t count = read(descriptor, contents.data() + done, size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) failOn(path, cat("cannot be read: ", reason(errno)));
    done += std::max<ssize_t>(count, 0);
  }
  contents.resize(done);
  return contents;
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) failOn(path, cat("cannot be read: ", reason(errno)));
  if (S_ISDIR(status.st_mode)) failOn(path, "is a folder, not a file");
  if (!S_ISREG(status.st_mode)) failOn(path, "is a pipe or a device, not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSmallestMapping) {
    copy_ = readAll(path, file.get(), size);
    text_ = copy_;
    return;
  }
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED && errno == ENOMEM) {
    unsupported(printable(path.string()),
                ": cannot be mapped: the system's limit on address space (ulimit -v) or on mappings (vm.max_map_count) "
                "is reached");
  }
  if (mapping == MAP_FAILED) failOn(path, cat("cannot be mapped into memory: ", reason(errno)));
  mapping_ = mapping;
  text_ = {static_cast<const char*>(mapping), size};
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) munmap(mapping_, text_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (mapping_ == nullptr || range.empty()) return;
  const size_t offset = range.data() - bytes().data();
  const size_t first = offset / kLargestPage * kLargestPage;
  const size_t last = std::min(text_.size(), (offset + range.size() + kLargestPage - 1) / kLargestPage * kLargestPage);
  if (first < last) madvise(static_cast<char*>(mapping_) + first, last - first, MADV_DONTNEED);
}

AtomicFile::AtomicFile(fs::path destination, const fs::path& kin) : destination_(std::move(destination)) {
  struct stat old{};
  const bool replaces = stat(destination_.c_str(), &old) == 0;
  if (replaces && S_ISDIR(old.st_mode)) failOn(destination_, "cannot be written: it is a folder");
  if (replaces && !S_ISREG(old.st_mode)) failOn(destination_, "cannot be written: it is a pipe or a device");
  if (!destination_.has_filename()) failOn(destination_, "cannot be written: the path has no file name");

  const Uninterrupted guard;
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = folderOf(destination_) / cat(temporaryPrefix(destination_), getpid(), "-", attempt, kTemporarySuffix);
    descriptor_ = open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) failToWrite(errno);
  }
  // The lock goes with the process, which is how removeAbandoned tells a dead writer from a live one.
  flock(descriptor_, LOCK_SH | LOCK_NB);
  if (replaces || stat(kin.c_str(), &old) == 0) fchmod(descriptor_, (old.st_mode & 0777) | S_IRUSR);
  next_ = firstUncommitted;
  firstUncommitted = this;
}

AtomicFile::~AtomicFile() {
  if (!isCommitted_) {
    const Uninterrupted guard;
    unlink(temporary_.c_str());
    forget();
  }
  close(descriptor_);
}

void AtomicFile::forget() {
  AtomicFile** link = &firstUncommitted;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void AtomicFile::failToWrite(int error) const {
  if (error == ENOENT && descriptor_ < 0) {
    failOn(destination_, cat("cannot be written: there is no folder ", quote(folderOf(destination_).string())));
  }
  if (error == EFAULT) failOn(destination_, "cannot be written: an input file shrank while it was being read");
  failOn(destination_, cat("cannot be written: ", reason(error)));
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  writeAt(size_, bytes);
  size_ += bytes.size();
  isFlushed_ = false;
}

void AtomicFile::reserve(uint64_t size) {
  const auto length = static_cast<off_t>(size);
  if (size > 0 && fallocate(descriptor_, 0, 0, length) != 0 && (errno == ENOSPC || errno == EDQUOT)) failToWrite(errno);
  if (ftruncate(descriptor_, length) != 0) failToWrite(errno);
  size_ = size;
  isFlushed_ = false;
}

void AtomicFile::writeAt(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) failToWrite(count < 0 ? errno : ENOSPC);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void AtomicFile::startFlush(uint64_t offset, uint64_t size) const {
  if (size > 0)
    sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::copyFrom(const AtomicFile& other) {
  constexpr size_t kStep = 16 << 20;
  isFlushed_ = false;
  for (size_ = 0; size_ < other.size_;) {
    auto from = static_cast<off64_t>(size_);
    off64_t to = from;
    ssize_t count = copy_file_range(other.descriptor_, &from, descriptor_, &to, kStep, 0);
    if (count <= 0) {
      std::string buffer(kStep, '\0');
      count = pread(other.descriptor_, buffer.data(), kStep, static_cast<off_t>(size_));
      if (count <= 0) failToWrite(count < 0 ? errno : EIO);
      writeAt(size_, std::as_bytes(std::span(buffer)).first(count));
    }
    startFlush(size_, count);
    size_ += count;
  }
}

void AtomicFile::flush() {
  // EINVAL: the file system has no such operation.
  if (!isFlushed_ && fsync(descriptor_) != 0 && errno != EINVAL) failToWrite(errno);
  isFlushed_ = true;
}

void AtomicFile::commit() {
  flush();
  const Uninterrupted guard;
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) failToWrite(errno);
  forget();
  isCommitted_ = true;
  // The file is in place by now, so a folder that cannot be flushed is no failure.
  const Descriptor folder(folderOf(destination_), O_RDONLY | O_DIRECTORY);
  if (folder.get() >= 0) fsync(folder.get());
}

bool AtomicFile::isTemporary(const fs::path& path) { return path.native().ends_with(kTemporarySuffix); }

void AtomicFile::removeAbandoned(const fs::path& destination) {
  const std::string prefix = temporaryPrefix(destination);
  std::error_code error;
  for (fs::directory_iterator entry(folderOf(destination), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(prefix) || !isTemporary(name)) continue;
    // NFS locks only what is open for writing, but a temporary file has its destination's mode, which may forbid that.
    const bool isWritable = faccessat(AT_FDCWD, entry->path().c_str(), W_OK, AT_EACCESS) == 0;
    const Descriptor file(entry->path(), (isWritable ? O_RDWR : O_RDONLY) | O_NOFOLLOW);
    struct stat status{};
    if (file.get() < 0 || fstat(file.get(), &status) != 0) continue;
    // An empty file may belong to a writer that is about to lock it. The name has that writer's process id.
    const auto writer = static_cast<pid_t>(
        std::strtol(name.c_str() + name.rfind('.', name.size() - kTemporarySuffix.size() - 1) + 1, nullptr, 10));
    if (status.st_size == 0 && (writer <= 0 || kill(writer, 0) == 0 || errno != ESRCH)) continue;
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(entry->path().c_str());
  }
}

Uninterrupted::Uninterrupted() {
  if (uninterruptedDepth++ == 0) lockList(maskBefore);
}

Uninterrupted::~Uninterrupted() {
  if (--uninterruptedDepth == 0) unlockList(maskBefore);
}

void removeTemporaryFiles() noexcept {
  sigset_t mask;
  lockList(mask);
  for (const AtomicFile* file = firstUncommitted; file != nullptr; file = file->next_) unlink(file->temporary_.c_str());
  unlockList(mask);
}

std::string readFile(const fs::path& path) { return std::string(MappedFile(path).text()); }

void writeFile(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.append(contents);
  file.commit();
}

}  // namespace onnxfold
