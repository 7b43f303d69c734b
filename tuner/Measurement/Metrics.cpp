//===- Metrics.cpp - CUPTI's metrics, and what they mean ------------------===//

#include "Metrics.h"

#include <algorithm>
#include <array>
#include <map>

namespace gpufuse {

enum class MetricSet::Quantity : uint8_t {
  ElapsedCycles,
  ActiveCycles,
  MostActiveCycles,
  TensorPercent,
  TensorFlops,
  IssuePercent,
  OccupancyPercent,
  DramBytes,
  L2Bytes,
  L2HitPercent,
  StallGlobalMemory,
  StallSharedMemory,
  StallBarrier,
  StallMathPipe,
  StallMemoryQueue,
  StallDependency,
  StallWgmma,
};

/// A quantity is the sum of its metrics.
struct MetricSet::Metric {
  Quantity quantity;
  /// The first that the chip has is taken.
  std::array<const char *, 3> spellings;
};

std::span<const MetricSet::Metric> MetricSet::getWanted() {
#define GPUFUSE_OF_ELAPSED(name) name ".avg.pct_of_peak_sustained_elapsed"
#define GPUFUSE_FLOPS(types) "sm__ops_path_tensor_src_" types ".sum"
#define GPUFUSE_STALL(reason)                                                  \
  "smsp__average_warps_issue_stalled_" reason "_per_issue_active.ratio"
  using enum Quantity;
  static constexpr Metric kWanted[] = {
      {ElapsedCycles, {"sm__cycles_elapsed.avg"}},
      {ActiveCycles, {"sm__cycles_active.avg"}},
      {MostActiveCycles, {"sm__cycles_active.max"}},
      // Ada deprecates the plain name.
      {TensorPercent,
       {GPUFUSE_OF_ELAPSED("sm__pipe_tensor_cycles_active_v2"),
        GPUFUSE_OF_ELAPSED("sm__pipe_tensor_cycles_active")}},
      {TensorFlops, {GPUFUSE_FLOPS("bf16_dst_fp32")}},
      {TensorFlops, {GPUFUSE_FLOPS("fp16_dst_fp32"), GPUFUSE_FLOPS("fp16")}},
      {TensorFlops, {GPUFUSE_FLOPS("tf32_dst_fp32")}},
      {TensorFlops,
       {GPUFUSE_FLOPS("fp8_dst_fp32"), GPUFUSE_FLOPS("fp4_fp6_fp8_dst_fp32"),
        GPUFUSE_FLOPS("fp8")}},
      {IssuePercent, {GPUFUSE_OF_ELAPSED("sm__issue_active")}},
      {OccupancyPercent, {"sm__warps_active.avg.pct_of_peak_sustained_active"}},
      {DramBytes, {"dram__bytes.sum"}},
      {L2Bytes, {"lts__t_bytes.sum"}},
      {L2HitPercent, {"lts__t_sector_hit_rate.pct"}},
      {StallGlobalMemory, {GPUFUSE_STALL("long_scoreboard")}},
      {StallSharedMemory, {GPUFUSE_STALL("short_scoreboard")}},
      {StallBarrier, {GPUFUSE_STALL("barrier")}},
      {StallMathPipe, {GPUFUSE_STALL("math_pipe_throttle")}},
      {StallMemoryQueue, {GPUFUSE_STALL("mio_throttle")}},
      {StallDependency, {GPUFUSE_STALL("wait")}},
      {StallWgmma, {GPUFUSE_STALL("gmma")}}};
#undef GPUFUSE_OF_ELAPSED
#undef GPUFUSE_FLOPS
#undef GPUFUSE_STALL
  return kWanted;
}

MetricSet::MetricSet(const std::set<std::string> &known) {
  auto isKnown = [&](const char *spelling) {
    std::string name = spelling ? spelling : "";
    return known.contains(name.substr(0, name.find('.')));
  };
  for (const Metric &metric : getWanted()) {
    const auto *found = std::ranges::find_if(metric.spellings, isKnown);
    if (found == metric.spellings.end())
      continue;
    names.push_back(*found);
    quantities.push_back(metric.quantity);
  }
}

absl::StatusOr<Counters> MetricSet::interpret(std::span<const double> values,
                                              const TimedKernel &timed) const {
  using enum Quantity;
  std::map<Quantity, double> sums;
  for (size_t i = 0; i < values.size(); ++i)
    sums[quantities[i]] += values[i];
  auto get = [&](Quantity quantity) {
    return sums.contains(quantity) ? sums[quantity] : Counters::kUnknown;
  };
  double busiest = get(MostActiveCycles);
  if (!(get(ElapsedCycles) > 0 && get(ActiveCycles) > 0 && busiest > 0))
    return absl::UnavailableError("CUPTI counted no cycles");

  // A counted run stands alone, so the power limit does not slow it as it does
  // the timed runs, and its range outlasts its kernel. Only its cycles carry
  // over. The clock is the one at which they take the timed runs' time.
  double workUs = std::max(timed.timeUs - timed.launchUs, 0.0);
  double clockMhz = std::min(busiest / workUs, timed.maxClockMhz);
  double cycles = std::max(timed.timeUs * clockMhz, busiest);
  double percentOfRange = get(ElapsedCycles) / cycles / 100;
  return Counters{.tensorActivity = get(TensorPercent) * percentOfRange,
                  .smActivity = get(ActiveCycles) / cycles,
                  .busiestSmActivity = busiest / cycles,
                  .issueActivity = get(IssuePercent) * percentOfRange,
                  .occupancy = get(OccupancyPercent) / 100,
                  .tensorFlops = get(TensorFlops),
                  .dramBytes = get(DramBytes),
                  .l2Bytes = get(L2Bytes),
                  .l2HitRate = get(L2HitPercent) / 100,
                  .clockMhz = clockMhz,
                  .stallGlobalMemory = get(StallGlobalMemory),
                  .stallSharedMemory = get(StallSharedMemory),
                  .stallBarrier = get(StallBarrier),
                  .stallMathPipe = get(StallMathPipe),
                  .stallMemoryQueue = get(StallMemoryQueue),
                  .stallDependency = get(StallDependency),
                  .stallWgmma = get(StallWgmma)};
}

} // namespace gpufuse
