//===- Shard.h - One process's share of a tuning job ------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_SHARD_H
#define GPUFUSE_TUNER_SHARD_H

#include "gpufuse/TuningCache/Entry.h"

namespace gpufuse {

/// Work is dealt out by a hash of its key, so shards agree without talking.
struct Shard {
  uint64_t index = 0;
  uint64_t count = 1;

  /// Takes "I/N". I may count from 0 or from 1, since N/N is 0/N.
  static absl::StatusOr<Shard> parse(const std::string &text);

  bool holds(const CacheKey &key) const {
    return getStableHash(getDigest(key)) % count == index;
  }
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_SHARD_H
