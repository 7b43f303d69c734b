//===- GpuTest.cpp --------------------------------------------------------===//

#include "gpufuse/Target/Gpu.h"

#include <cuda_occupancy.h>
#include <gtest/gtest.h>

namespace gpufuse {
namespace {

/// What NVIDIA's calculator says.
int calculateBlocksPerSm(const ArchInfo &arch, const BlockResources &block) {
  cudaOccDeviceProp device;
  device.computeMajor = static_cast<int>(arch.arch) / 10;
  device.computeMinor = static_cast<int>(arch.arch) % 10;
  device.maxThreadsPerBlock = kMaxThreadsPerBlock;
  device.maxThreadsPerMultiprocessor = arch.maxThreadsPerSm;
  device.regsPerBlock = device.regsPerMultiprocessor = kRegistersPerSm;
  device.warpSize = kWarpSize;
  device.sharedMemPerBlock = 48 * 1024;
  device.sharedMemPerMultiprocessor = arch.sharedBytesPerSm;
  device.sharedMemPerBlockOptin = arch.maxSharedBytesPerBlock;
  device.reservedSharedMemPerBlock = 1024;
  device.numSms = 1;

  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = kMaxThreadsPerBlock;
  function.numRegs = block.registersPerThread;
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = arch.maxSharedBytesPerBlock;
  function.numBlockBarriers = 1;

  cudaOccDeviceState state;
  cudaOccResult result;
  EXPECT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function,
                                                    &state, block.threads,
                                                    block.sharedBytes),
            CUDA_OCC_SUCCESS);
  return result.activeBlocksPerMultiprocessor;
}

TEST(Gpu, OccupancyMatchesNvidiasCalculator) {
  for (const ArchInfo &arch : getArchs())
    for (int threads : {32, 96, 100, 128, 160, 256, 384, 512, 640, 1024})
      for (int registers = 17; registers <= 255; registers += 7)
        for (int shared : {0, 100, 7000, 32512, 32768, 50176, 50177, 101376,
                           101377, 115712, 166912, 232448, 232449}) {
          BlockResources block{threads, registers, shared};
          ASSERT_EQ(getBlocksPerSm(arch.arch, block),
                    calculateBlocksPerSm(arch, block))
              << arch.name << ", " << threads << " threads, " << registers
              << " registers, " << shared << " bytes";
        }
}

TEST(Gpu, PeaksMatchTheDatasheets) {
  auto getTeraflops = [](const char *name, ElementType type) {
    return findGpu(name).value()->getPeakFlops(type) / 1e12;
  };
  EXPECT_NEAR(getTeraflops("h100", ElementType::BF16), 989, 1);
  EXPECT_NEAR(getTeraflops("h100", ElementType::F8E4M3), 1979, 1);
  EXPECT_NEAR(getTeraflops("a100", ElementType::F32), 156, 1);
  EXPECT_NEAR(getTeraflops("l40s", ElementType::F16), 362, 1);
  EXPECT_NEAR(getTeraflops("l40", ElementType::F16), 181, 1);
  EXPECT_NEAR(getTeraflops("a40", ElementType::F16), 150, 1);
  EXPECT_NEAR(getTeraflops("h20", ElementType::BF16), 148, 1);
}

TEST(Gpu, MatchesDevicesByTheirDescription) {
  EXPECT_EQ(matchGpu("NVIDIA H100 80GB HBM3", Arch::Sm90a, 132).name, "h100");
  EXPECT_EQ(matchGpu("NVIDIA H200", Arch::Sm90a, 132).name, "h200");
  EXPECT_EQ(matchGpu("NVIDIA H100 PCIe", Arch::Sm90a, 114).name, "h100-pcie");
  EXPECT_EQ(matchGpu("NVIDIA A100-SXM4-80GB", Arch::Sm80, 108).name, "a100");
  EXPECT_EQ(matchGpu("NVIDIA A100-SXM4-40GB", Arch::Sm80, 108).name,
            "a100-40gb");
  EXPECT_EQ(matchGpu("NVIDIA L40", Arch::Sm89, 142).name, "l40");
  EXPECT_EQ(matchGpu("NVIDIA L40S", Arch::Sm89, 142).name, "l40s");
  EXPECT_EQ(matchGpu("NVIDIA GH200 480GB", Arch::Sm90a, 132).name, "gh200");
  EXPECT_EQ(matchGpu("NVIDIA RTX A6000", Arch::Sm86, 84).name, "rtxa6000");
}

TEST(Gpu, EveryListedCardIsKnownByItsOwnFigures) {
  for (const Gpu &gpu : getGpus())
    EXPECT_EQ(identifyGpu({std::string(gpu.productName), gpu.arch, gpu.smCount,
                           gpu.clockMhz, gpu.dramGBps, gpu.l2Bytes})
                  .name,
              gpu.name);
}

TEST(Gpu, AnUnlistedCardKeepsItsOwnFiguresAndName) {
  const Gpu &gpu = identifyGpu(
      {"NVIDIA H100 NVL", Arch::Sm90a, 132, 1785, 3938, int64_t{60} << 20});
  EXPECT_EQ(gpu.name, "h100-nvl.sm_90a.132sm.1785mhz.3938gbps.60mib");
  EXPECT_FALSE(gpu.isListed);
  EXPECT_EQ(gpu.dramGBps, 3938);
  EXPECT_EQ(findGpu(gpu.name).value(), &gpu);
  EXPECT_FALSE(findGpu("h100-nvl.sm_90a.0sm.1785mhz.3938gbps.60mib").ok());
}

TEST(Gpu, FindsTheArchitectureThatADeviceRuns) {
  EXPECT_EQ(findArch(8, 7), Arch::Sm86);
  EXPECT_EQ(findArch(9, 0), Arch::Sm90a);
  EXPECT_EQ(findArch(10, 3), Arch::Sm100);
  EXPECT_EQ(findArch(7, 5), std::nullopt);
  EXPECT_FALSE(parseArch("sm_70").ok());
}

} // namespace
} // namespace gpufuse
