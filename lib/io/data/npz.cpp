#include <miniz.h>

#include "core/base/file.h"
#include "core/base/limits.h"
#include "io/data/data_file.h"
#include "io/data/foreign_file.h"
#include "io/data/npy.h"
#include "io/naming_file.h"

namespace onnxfold {
namespace {

class Archive {
 public:
  explicit Archive(std::string_view bytes) : size_(bytes.size()) {
    if (const auto verdict = nameFailedDownload(bytes)) badInput(*verdict);
    if (mz_zip_reader_init_mem(&zip_, bytes.data(), bytes.size(), 0) == MZ_FALSE) {
      badInput("is not a NumPy .npz archive, or is cut off: ", lastError());
    }
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip_); }

  std::vector<std::string> keys() {
    std::vector<std::string> keys;
    for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip_); ++i) {
      const std::string name = describeEntry(i).m_filename;
      if (!name.ends_with(kExtension))
        badInput("entry ", quote(name), " is no .npy file, so the archive is not one of NumPy's");
      keys.push_back(name.substr(0, name.size() - kExtension.size()));
    }
    return keys;
  }

  Tensor array(const std::string& key) {
    constexpr uint64_t kBestDeflateRatio = 1032;
    const std::string name = cat(key, kExtension);
    const int index = mz_zip_reader_locate_file(&zip_, name.c_str(), nullptr, MZ_ZIP_FLAG_CASE_SENSITIVE);
    if (index < 0) badInput("has no array ", quote(key));
    const mz_zip_archive_file_stat entry = describeEntry(index);
    try {
      require(entry.m_uncomp_size / kBestDeflateRatio <= size_, "is corrupt: it claims an impossible size");
      if (entry.m_uncomp_size > limits::kTensorBytes)
        unsupported("is over the limit of ", formatBytes(limits::kTensorBytes));
      const AlignedBuffer buffer(entry.m_uncomp_size);
      if (mz_zip_reader_extract_to_mem(&zip_, index, buffer.data(), buffer.size(), 0) == MZ_FALSE) {
        badInput("is corrupt: ", lastError());
      }
      return decodeNpy({buffer.as<char>(), buffer.size()});
    } catch (Error& error) {
      error.atNode(cat("entry ", quote(name)));
      throw;
    }
  }

 private:
  static constexpr std::string_view kExtension = ".npy";

  mz_zip_archive_file_stat describeEntry(mz_uint index) {
    mz_zip_archive_file_stat entry;
    if (mz_zip_reader_file_stat(&zip_, index, &entry) == MZ_FALSE) badInput("is corrupt: ", lastError());
    return entry;
  }
  const char* lastError() { return mz_zip_get_error_string(mz_zip_get_last_error(&zip_)); }

  mz_zip_archive zip_{};
  size_t size_;
};

}  // namespace

std::vector<std::string> readNpzKeys(const std::filesystem::path& path) {
  return namingFile(path, [&] {
    const MappedFile file(path);
    return Archive(file.text()).keys();
  });
}

Tensor readNpz(const std::filesystem::path& path, const std::string& key) {
  return namingFile(path, [&] {
    const MappedFile file(path);
    return Archive(file.text()).array(key);
  });
}

}  // namespace onnxfold
