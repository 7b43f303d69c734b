//===- Json.h - The rows of a cache as text ---------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_TUNINGCACHE_JSON_H
#define GPUFUSE_LIB_TUNINGCACHE_JSON_H

#include "gpufuse/TuningCache/TuningCache.h"

namespace gpufuse {

std::string encodeEntry(const CacheEntry &entry);
absl::StatusOr<CacheEntry> decodeEntry(std::string_view text);

std::string encodeTrial(const StoredTrial &trial);
absl::StatusOr<StoredTrial> decodeTrial(std::string_view text);

} // namespace gpufuse

#endif // GPUFUSE_LIB_TUNINGCACHE_JSON_H
