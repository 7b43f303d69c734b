//===- DeviceHeaders.h - The .cuh files, as text ----------------*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_DEVICEHEADERS_H
#define GPUFUSE_CODEGEN_DEVICEHEADERS_H

#include <string_view>

namespace gpufuse {

/// The text of a file such as "Types.cuh", or nothing for an unknown name. The
/// build defines this function, with cmake/EmbedHeaders.cmake.
std::string_view getDeviceHeader(std::string_view name);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_DEVICEHEADERS_H
