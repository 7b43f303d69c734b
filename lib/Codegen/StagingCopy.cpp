//===- StagingCopy.cpp - The runtime's copy kernel ------------------------===//

#include "gpufuse/Codegen/StagingCopy.h"

#include "DeviceHeaders.h"

std::string_view gpufuse::getStagingCopySource() {
  return getDeviceHeader("StagingCopy.cuh");
}
