//===- CudaLibraries.h - Finding NVRTC and CUPTI ----------------*- C++ -*-===//

#ifndef GPUFUSE_COMPILER_CUDALIBRARIES_H
#define GPUFUSE_COMPILER_CUDALIBRARIES_H

#include <string>
#include <vector>

namespace gpufuse {

/// What to pass to dlopen, best first, for a library such as "libnvrtc.so.13":
/// in `CUDA_HOME`, in `CUDA_PATH`, in NVIDIA's PyPI packages beside ours, in
/// the toolkit of the build, on the loader's path, and in /usr/local/cuda.
std::vector<std::string> getCudaLibraryPaths(const std::string &name);

} // namespace gpufuse

#endif // GPUFUSE_COMPILER_CUDALIBRARIES_H
