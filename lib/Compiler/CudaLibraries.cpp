//===- CudaLibraries.cpp - Finding NVRTC and CUPTI ------------------------===//

#include "gpufuse/Compiler/CudaLibraries.h"

#include "gpufuse/Support/Files.h"

#include <cstdlib>

std::vector<std::string> gpufuse::getCudaLibraryPaths(const std::string &name) {
  std::vector<std::string> paths;
  auto addRoot = [&](const std::string &root) {
    for (const char *folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"})
      paths.push_back(root + folder + name);
  };
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      addRoot(root);
  // From site-packages/gpufuse/bin or lib.
  addRoot(getOwnDirectory() + "/../../nvidia/cu13");
  addRoot(GPUFUSE_CUDA_ROOT);
  paths.push_back(name);
  addRoot("/usr/local/cuda");
  return paths;
}
