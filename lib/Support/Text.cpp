//===- Text.cpp - Figures and names for people to read --------------------===//

#include "gpufuse/Support/Text.h"

#include "absl/strings/str_format.h"

#include <cmath>

std::string gpufuse::formatBytes(double bytes) {
  static constexpr const char *kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; std::abs(bytes) >= 1024 && unit + 1 < std::size(kUnits); ++unit)
    bytes /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 ? 0 : 1, bytes, kUnits[unit]);
}

std::string gpufuse::formatCount(int64_t count, std::string_view one,
                                 std::string_view many) {
  return std::to_string(count) + " " + std::string(count == 1 ? one : many);
}

std::string gpufuse::escapeControls(std::string_view text) {
  std::string escaped;
  for (unsigned char c : text) {
    if (c < ' ' || c == 0x7F)
      absl::StrAppendFormat(&escaped, "\\x%02x", c);
    else
      escaped += c;
  }
  return escaped;
}
