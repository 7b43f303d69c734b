//===- Text.h - Figures and names for people to read ------------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_TEXT_H
#define GPUFUSE_SUPPORT_TEXT_H

#include <cstdint>
#include <string>
#include <string_view>

namespace gpufuse {

/// For example "512 B" or "1.5 MiB".
std::string formatBytes(double bytes);
/// For example "1 launch" or "2 launches".
std::string formatCount(int64_t count, std::string_view one,
                        std::string_view many);
/// Spells control characters as "\x1b", so that a name from a file cannot break
/// a line or drive a terminal.
std::string escapeControls(std::string_view text);

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_TEXT_H
