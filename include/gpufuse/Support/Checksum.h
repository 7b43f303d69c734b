//===- Checksum.h - Detecting damaged files ---------------------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_CHECKSUM_H
#define GPUFUSE_SUPPORT_CHECKSUM_H

#include <cstdint>
#include <string_view>

namespace gpufuse {

/// The CRC-32 of zlib and PNG. The runtime links no library for it.
uint32_t getCrc32(std::string_view bytes);

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_CHECKSUM_H
