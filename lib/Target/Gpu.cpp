//===- Gpu.cpp - Architectures and cards ----------------------------------===//

#include "gpufuse/Target/Gpu.h"

#include "absl/strings/str_cat.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <tuple>

namespace gpufuse {
namespace {

constexpr int kKiB = 1024;
constexpr int64_t kMiB = int64_t{1024} * 1024;

// clang-format off
constexpr ArchInfo kArchs[] = {
  //                       shared bytes     threads blocks cluster
  //                       an SM    a block an SM   an SM  size TMA wgmma  fp8    PDL
  {Arch::Sm80,  "sm_80",  164 * kKiB, 166912, 2048, 32, 1, false, false, false, false},
  {Arch::Sm86,  "sm_86",  100 * kKiB, 101376, 1536, 16, 1, false, false, false, false},
  {Arch::Sm89,  "sm_89",  100 * kKiB, 101376, 1536, 24, 1, false, false, true,  false},
  {Arch::Sm90a, "sm_90a", 228 * kKiB, 232448, 2048, 32, 8, true,  true,  true,  true},
  {Arch::Sm100, "sm_100", 228 * kKiB, 232448, 2048, 32, 8, true,  false, true,  true},
  {Arch::Sm120, "sm_120", 100 * kKiB, 101376, 1536, 24, 8, true,  false, true,  true},
};

// The first card of each architecture is its default.
constexpr Gpu kGpus[] = {
  //                                                    SMs  MHz   FLOP  GB/s  L2
  {"a100",      "A100 SXM 80GB", "GA100", Arch::Sm80,  108, 1410, 2048, 2039, 40 * kMiB},
  {"a100-pcie", "A100 PCIe 80GB","GA100", Arch::Sm80,  108, 1410, 2048, 1935, 40 * kMiB},
  {"a100-40gb", "A100 40GB",     "GA100", Arch::Sm80,  108, 1410, 2048, 1555, 40 * kMiB},
  {"a10",       "A10",           "GA102", Arch::Sm86,   72, 1695, 1024,  600,  6 * kMiB},
  {"rtx3090",   "RTX 3090",      "GA102", Arch::Sm86,   82, 1695,  512,  936,  6 * kMiB},
  {"l40s",      "L40S",          "AD102", Arch::Sm89,  142, 2490, 1024,  864, 96 * kMiB},
  {"l4",        "L4",            "AD104", Arch::Sm89,   58, 2040, 1024,  300, 48 * kMiB},
  {"rtx4090",   "RTX 4090",      "AD102", Arch::Sm89,  128, 2520,  512, 1008, 72 * kMiB},
  {"h100",      "H100 SXM",      "GH100", Arch::Sm90a, 132, 1830, 4096, 3350, 50 * kMiB},
  {"h100-pcie", "H100 PCIe",     "GH100", Arch::Sm90a, 114, 1620, 4096, 2000, 50 * kMiB},
  {"h200",      "H200",          "GH100", Arch::Sm90a, 132, 1830, 4096, 4800, 50 * kMiB},
  {"b200",      "B200",          "GB100", Arch::Sm100, 148, 1855, 8192, 8000, 126 * kMiB},
  {"rtx5090",   "RTX 5090",      "GB202", Arch::Sm120, 170, 2407,  512, 1792, 96 * kMiB},
};
// clang-format on

template <typename Table>
std::string listNames(const Table &table) {
  std::string names;
  for (const auto &entry : table)
    names.append(names.empty() ? "" : ", ").append(entry.name);
  return names;
}

int roundUp(int value, int multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// How many words of the card's product name the device's name holds, less
/// those that it lacks.
int scoreName(std::string_view productName, std::string_view deviceName) {
  int score = 0;
  while (!productName.empty()) {
    std::string_view word = productName.substr(0, productName.find(' '));
    score += deviceName.find(word) == std::string_view::npos ? -1 : 1;
    productName.remove_prefix(std::min(word.size() + 1, productName.size()));
  }
  return score;
}

} // namespace

std::span<const ArchInfo> getArchs() { return kArchs; }

const ArchInfo &getArchInfo(Arch arch) {
  return *std::ranges::find(kArchs, arch, &ArchInfo::arch);
}

std::string_view getName(Arch arch) { return getArchInfo(arch).name; }

absl::StatusOr<Arch> parseArch(std::string_view name) {
  for (const ArchInfo &info : kArchs)
    if (info.name == name)
      return info.arch;
  return absl::InvalidArgumentError(
      absl::StrCat("unknown architecture '", std::string(name),
                   "'; expected one of ", listNames(kArchs)));
}

std::optional<Arch> findArch(int major, int minor) {
  // A cubin runs on later minor versions, except one for an "a" target.
  std::optional<Arch> found;
  for (const ArchInfo &info : kArchs) {
    int capability = static_cast<int>(info.arch);
    bool runs = info.name.ends_with('a') ? capability % 10 == minor
                                         : capability % 10 <= minor;
    if (capability / 10 == major && runs)
      found = info.arch;
  }
  return found;
}

double Gpu::getTensorFlopsPerCycle(ElementType operand) const {
  if (operand == ElementType::F32)
    return tensorFlopsPerCycle / 2.0;
  bool isFp8 = operand == ElementType::F8E4M3 || operand == ElementType::F8E5M2;
  return isFp8 && getArchInfo().hasFp8 ? 2.0 * tensorFlopsPerCycle
                                       : tensorFlopsPerCycle;
}

double Gpu::getPeakFlops(ElementType operand) const {
  return getTensorFlopsPerCycle(operand) * smCount * clockMhz * 1e6;
}

int Gpu::getUsableSms(int clusterSize) const {
  // Pairs fill every GPC. On a 132-SM H100, clusters of 8 reach 120 SMs.
  int reachable = clusterSize <= 2 ? smCount : smCount * 10 / 11;
  return reachable / clusterSize * clusterSize;
}

std::span<const Gpu> getGpus() { return kGpus; }

absl::StatusOr<const Gpu *> findGpu(std::string_view name) {
  for (const Gpu &gpu : kGpus)
    if (gpu.name == name)
      return &gpu;
  return absl::InvalidArgumentError(
      absl::StrCat("unknown GPU '", std::string(name), "'; expected one of ",
                   listNames(kGpus)));
}

const Gpu &getDefaultGpu(Arch arch) {
  return *std::ranges::find(kGpus, arch, &Gpu::arch);
}

const Gpu &matchGpu(std::string_view deviceName, Arch arch, int smCount) {
  return *std::ranges::min_element(kGpus, {}, [&](const Gpu &gpu) {
    return std::tuple(gpu.arch != arch, std::abs(gpu.smCount - smCount),
                      -scoreName(gpu.productName, deviceName));
  });
}

int getBlocksPerSm(Arch arch, const BlockResources &block) {
  constexpr int kSchedulers = 4;
  constexpr int kRegisterUnit = 256;
  constexpr int kSharedUnit = 128;
  constexpr int kReservedSharedBytes = kKiB;

  const ArchInfo &info = getArchInfo(arch);
  if (block.threads <= 0 || block.threads > kMaxThreadsPerBlock ||
      block.registersPerThread > kMaxRegistersPerThread ||
      block.sharedBytes > info.maxSharedBytesPerBlock)
    return 0;
  int warps = roundUp(block.threads, kWarpSize) / kWarpSize;
  // Each scheduler has its own quarter of the register file.
  int warpRegisters =
      roundUp(std::max(block.registersPerThread, 1) * kWarpSize, kRegisterUnit);
  int warpsThatFit =
      kRegistersPerSm / kSchedulers / warpRegisters * kSchedulers;
  int sharedBytes =
      roundUp(block.sharedBytes + kReservedSharedBytes, kSharedUnit);
  return std::min({info.maxBlocksPerSm, warpsThatFit / warps,
                   info.maxThreadsPerSm / kWarpSize / warps,
                   info.sharedBytesPerSm / sharedBytes});
}

} // namespace gpufuse
