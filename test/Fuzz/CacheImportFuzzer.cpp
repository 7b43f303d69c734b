//===- CacheImportFuzzer.cpp - Fuzzing exported tuning caches -------------===//

#include "Fuzzer.h"
#include "gpufuse/TuningCache/Entry.h"

void gpufuse::test::fuzz(std::string_view input) {
  absl::StatusOr<std::vector<CacheEntry>> entries = importEntries(input);
  if (entries.ok())
    expect(importEntries(exportEntries(*entries)).ok());
}
