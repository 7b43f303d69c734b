//===- CubinCache.h - Compiled kernels on disk ------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_CUBINCACHE_H
#define GPUFUSE_LIB_COMPILER_CUBINCACHE_H

#include "Nvrtc.h"

#include <filesystem>

namespace gpufuse {

/// One file for each kernel, named by a hash of all that decides its contents.
/// Processes share it with no locks: an entry appears whole or not at all. The
/// least recently used entries go once it passes `kMaxBytes`.
class CubinCache {
public:
  static constexpr uint64_t kMaxBytes = uint64_t{1} << 30;

  /// `GPUFUSE_CACHE_DIR`, else gpufuse in the user's cache folder. Empty if
  /// there is no such place.
  static std::filesystem::path getDefaultFolder();
  static std::string getKey(std::string_view fingerprint,
                            std::string_view source);

  explicit CubinCache(std::filesystem::path folder)
      : folder(std::move(folder)) {}

  /// Gives kNotFound for a miss, and kDataLoss for a damaged entry.
  absl::StatusOr<NvrtcOutput> lookup(const std::string &key) const;
  absl::Status store(const std::string &key, const NvrtcOutput &output) const;
  /// Removes entries, oldest first, until at most `maxBytes` remain.
  void trim(uint64_t maxBytes) const;

private:
  std::filesystem::path getPath(const std::string &key) const;

  std::filesystem::path folder;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_CUBINCACHE_H
