//===- CubinCache.cpp - Compiled kernels on disk --------------------------===//
//
// An entry is an EntryHeader, the cubin, the PTX and the log.
//
//===----------------------------------------------------------------------===//

#include "CubinCache.h"

#include "gpufuse/Support/Checksum.h"
#include "gpufuse/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

#include <cstring>

using namespace gpufuse;
namespace fs = std::filesystem;

/// A new layout takes a new extension.
static constexpr const char *kExtension = ".kernel1";

namespace {
struct EntryHeader {
  /// The CRC-32 of the rest of the file.
  uint32_t checksum;
  uint32_t cubinBytes;
  uint32_t ptxBytes;
};
} // namespace

static uint32_t getChecksum(std::string_view entry) {
  return getCrc32(entry.substr(sizeof(EntryHeader::checksum)));
}

fs::path CubinCache::getDefaultFolder() {
  for (auto [variable, below] : {std::pair{"GPUFUSE_CACHE_DIR", ""},
                                 {"XDG_CACHE_HOME", "gpufuse"},
                                 {"HOME", ".cache/gpufuse"}})
    if (const char *root = std::getenv(variable); root && *root)
      return fs::path(root) / below;
  return {};
}

std::string CubinCache::getKey(std::string_view fingerprint,
                               std::string_view source) {
  llvm::SHA256 hash;
  hash.update(fingerprint);
  hash.update("\n");
  hash.update(source);
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

fs::path CubinCache::getPath(const std::string &key) const {
  return folder / (key + kExtension);
}

absl::StatusOr<NvrtcOutput> CubinCache::lookup(const std::string &key) const {
  fs::path path = getPath(key);
  absl::StatusOr<std::string> entry = readFile(path, kMaxBytes);
  if (!entry.ok())
    return absl::NotFoundError(entry.status().message());

  EntryHeader header = {};
  std::memcpy(&header, entry->data(), std::min(entry->size(), sizeof(header)));
  size_t ptxStart = sizeof(header) + header.cubinBytes;
  size_t logStart = ptxStart + header.ptxBytes;
  if (logStart > entry->size() || header.checksum != getChecksum(*entry))
    return absl::DataLossError(
        "the cubin cache in '" + folder.string() +
        "' has damaged entries, which are compiled again");
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return NvrtcOutput{entry->substr(sizeof(header), header.cubinBytes),
                     entry->substr(ptxStart, header.ptxBytes),
                     entry->substr(logStart)};
}

absl::Status CubinCache::store(const std::string &key,
                               const NvrtcOutput &output) const {
  EntryHeader header = {0, static_cast<uint32_t>(output.cubin.size()),
                        static_cast<uint32_t>(output.ptx.size())};
  std::string entry(reinterpret_cast<const char *>(&header), sizeof(header));
  entry += output.cubin + output.ptx + output.log;
  header.checksum = getChecksum(entry);
  std::memcpy(entry.data(), &header, sizeof(header));

  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) {
    absl::Status status = writeFileAtomically(getPath(key), entry);
    // Keys are uniform, so one store in 256 pays for a look at the folder.
    if (status.ok() && key.starts_with("00"))
      trim(kMaxBytes);
    if (status.ok())
      return status;
  }
  return absl::UnavailableError("cannot write to the cubin cache in '" +
                                folder.string() + "', so kernels are not kept");
}

void CubinCache::trim(uint64_t maxBytes) const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code gone;
    uint64_t size = file->file_size(gone);
    if (!gone && file->path().extension() == kExtension)
      entries.emplace_back(file->last_write_time(gone), size, file->path());
  }
  std::ranges::sort(entries, std::greater());
  uint64_t kept = 0;
  for (const auto &[time, size, path] : entries)
    if ((kept += size) > maxBytes)
      fs::remove(path, error);
}
