//===- Shard.cpp - One process's share of a tuning job --------------------===//

#include "gpufuse/Tuner/Shard.h"

#include "absl/strings/numbers.h"

namespace gpufuse {

absl::StatusOr<Shard> Shard::parse(const std::string &text) {
  size_t slash = text.find('/');
  uint64_t index = 0, count = 0;
  if (slash == std::string::npos ||
      !absl::SimpleAtoi(text.substr(0, slash), &index) ||
      !absl::SimpleAtoi(text.substr(slash + 1), &count) || count == 0 ||
      index > count)
    return absl::InvalidArgumentError(
        "--shard takes I/N, with I from 0 to N and N above 0, not '" + text +
        "'");
  return Shard{index % count, count};
}

} // namespace gpufuse
