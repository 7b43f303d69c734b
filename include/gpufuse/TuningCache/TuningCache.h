//===- TuningCache.h - Tuned plans and configurations on disk ---*- C++ -*-===//
//
// A cache is one SQLite file. Any number of processes may read and write it at
// once, and a write that has returned survives the death of any of them.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TUNINGCACHE_TUNINGCACHE_H
#define GPUFUSE_TUNINGCACHE_TUNINGCACHE_H

#include "gpufuse/TuningCache/Entry.h"

#include <functional>
#include <memory>

namespace gpufuse {

class Database;

struct CacheLookup {
  std::optional<CacheEntry> entry;
  /// If there is no entry, why: how the nearest one differs.
  std::string missCause;
};

/// One candidate that was tried. Trials let an interrupted search resume, and
/// teach later searches. A deployed cache does not need them.
struct StoredTrial {
  CacheKey key;
  std::string choice;
  Provenance source = Provenance::Measured;
  /// The outcome, in the tuner's own words.
  std::string record;

  bool operator==(const StoredTrial &) const = default;
};

/// One object serves one thread at a time.
class TuningCache {
public:
  static constexpr int kFormatVersion = 1;

  enum class Mode { ReadOnly, ReadWrite };

  /// ReadWrite creates the file if there is none. A file that is damaged, is
  /// not a tuning cache or has a newer format is refused and left as it is.
  static absl::StatusOr<TuningCache> open(const std::string &path, Mode mode);

  TuningCache(TuningCache &&) noexcept;
  TuningCache &operator=(TuningCache &&) noexcept;
  ~TuningCache();

  /// Only for a cache that was opened for writing.
  const std::string &getPath() const;

  /// The entry with exactly this key.
  absl::StatusOr<std::optional<CacheEntry>> find(const CacheKey &key) const;
  /// Takes the entry of any generator: first one that `isLegal`, then the most
  /// trusted, then the latest. The caller must still check a hit's choice.
  absl::StatusOr<CacheLookup>
  lookup(const CacheKey &key,
         const std::function<bool(const CacheEntry &)> &isLegal = {}) const;
  /// Sorted by key.
  absl::StatusOr<std::vector<CacheEntry>> getEntries() const;
  absl::StatusOr<std::vector<StoredTrial>> getTrials() const;

  /// Stores, all or none, those that outrank what the cache has for their key,
  /// and returns their number.
  absl::StatusOr<int> store(std::span<const CacheEntry> entries);
  /// Stores the entry whatever the cache has for its key.
  absl::Status replace(const CacheEntry &entry);
  absl::Status addTrials(std::span<const StoredTrial> trials);

  /// Removes the entries that `isUnwanted` picks, and all trials. Returns the
  /// number of entries removed.
  absl::StatusOr<int>
  prune(const std::function<bool(const CacheEntry &)> &isUnwanted);

private:
  explicit TuningCache(std::unique_ptr<Database> database);

  std::unique_ptr<Database> database;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNINGCACHE_TUNINGCACHE_H
