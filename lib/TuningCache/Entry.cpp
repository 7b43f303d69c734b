//===- Entry.cpp - What a tuning cache holds ------------------------------===//

#include "gpufuse/TuningCache/Entry.h"

#include "Json.h"
#include "absl/strings/str_format.h"

namespace gpufuse {

uint64_t getStableHash(std::string_view text) {
  // FNV-1a, then a fold that lets the high bits reach a shard's low ones.
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : text)
    hash = (hash ^ byte) * 0x100000001b3;
  return hash ^ (hash >> 32);
}

std::string getDigest(std::string_view text) {
  return absl::StrFormat("%016x", getStableHash(text));
}

std::string getDigest(const CacheKey &key) {
  std::string text;
  for (const CacheKeyField &field : kCacheKeyFields)
    text.append(key.*field.member).push_back('\n');
  return getDigest(text);
}

std::string_view getName(Provenance source) {
  constexpr std::string_view kNames[] = {"simulated", "modelled", "measured"};
  return kNames[static_cast<int>(source)];
}

bool outranks(const CacheEntry &entry, const CacheEntry &other) {
  if (entry.source != other.source)
    return entry.source > other.source;
  if (entry.after.timeUs != other.after.timeUs)
    return entry.after.timeUs < other.after.timeUs;
  if (entry.trials != other.trials)
    return entry.trials > other.trials;
  return encodeEntry(entry) < encodeEntry(other);
}

} // namespace gpufuse
