//===- StagingCopy.h - The runtime's copy kernel ----------------*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_STAGINGCOPY_H
#define GPUFUSE_CODEGEN_STAGINGCOPY_H

#include <string_view>

namespace gpufuse {

inline constexpr const char *kStagingCopyEntry = "stagingCopy";

/// The CUDA source of the kernel that Runtime/StagingCopy.h describes.
std::string_view getStagingCopySource();

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_STAGINGCOPY_H
