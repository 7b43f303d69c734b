//===- LaunchConfig.h - The driver's form of a launch -----------*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_LAUNCHCONFIG_H
#define GPUFUSE_LIB_RUNTIME_LAUNCHCONFIG_H

#include "gpufuse/Runtime/Launch.h"

#include <cuda.h>

namespace gpufuse {

inline uint32_t getVolume(const std::array<uint32_t, 3> &extents) {
  return extents[0] * extents[1] * extents[2];
}

/// A `CUlaunchConfig` and the attributes that it points to.
class LaunchConfig {
public:
  LaunchConfig(const LaunchDescription &launch,
               const std::array<uint32_t, 3> &grid, CUstream stream,
               bool dependent)
      : config{grid[0],
               grid[1],
               grid[2],
               launch.block[0],
               launch.block[1],
               launch.block[2],
               launch.sharedBytes,
               stream,
               attributes,
               /*numAttrs=*/0} {
    if (getVolume(launch.cluster) > 1)
      add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {
          launch.cluster[0], launch.cluster[1], launch.cluster[2]};
    if (dependent)
      add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
          .programmaticStreamSerializationAllowed = 1;
  }
  LaunchConfig(const LaunchConfig &) = delete;

  const CUlaunchConfig *get() const { return &config; }

private:
  CUlaunchAttributeValue &add(CUlaunchAttributeID id) {
    CUlaunchAttribute &attribute = attributes[config.numAttrs++];
    attribute.id = id;
    return attribute.value;
  }

  CUlaunchAttribute attributes[2] = {};
  CUlaunchConfig config;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_LAUNCHCONFIG_H
