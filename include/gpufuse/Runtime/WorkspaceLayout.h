//===- WorkspaceLayout.h - Sharing memory between kernels -------*- C++ -*-===//

#ifndef GPUFUSE_RUNTIME_WORKSPACELAYOUT_H
#define GPUFUSE_RUNTIME_WORKSPACELAYOUT_H

#include "gpufuse/Runtime/Program.h"

namespace gpufuse {

/// Places a plan's temporaries, scratch and counters in one workspace. Buffers
/// that are never live together share memory.
///
/// Sizes may be dynamic, so what is fixed is an order: each buffer rests on the
/// ones below it that are live at the same time. In a chain x -> a -> b -> c,
///
///     offset(a) = offset(c) = 0,  offset(b) = max(size(a), size(c))
///
/// That is safe for any sizes, and tight for the plan's typical ones. Counters
/// come first and share nothing, so that one memset clears them for a run.
class WorkspaceLayout {
public:
  /// The plan must be verified, and must outlive the layout.
  explicit WorkspaceLayout(const LaunchPlan &plan);

  struct Region {
    int64_t offset = 0;
    int64_t size = 0;
  };
  struct Totals {
    int64_t counterBytes = 0;
    int64_t bytes = 0;
  };

  /// Regions are numbered with the temporaries first.
  size_t getNumRegions() const { return getScratch(plan->launches.size()); }
  size_t getScratch(size_t launch) const {
    return plan->temporaryBytes.size() + 2 * launch;
  }
  size_t getCounters(size_t launch) const { return getScratch(launch) + 1; }

  /// Fills `regions`, which start as zeros. `maxActiveClusters` has a value for
  /// each launch. Returns nothing if a size is out of range. Never allocates.
  std::optional<Totals> place(std::span<const int64_t> symbols, int64_t numSms,
                              std::span<const int64_t> maxActiveClusters,
                              std::span<Region> regions) const;

private:
  struct Buffer {
    size_t region;
    const Expr *bytes;
    /// The launches during which it is live.
    size_t first;
    size_t last;
    /// The regions that it rests on.
    std::vector<size_t> below;
  };

  std::vector<Buffer> collectBuffers();
  void stack(std::vector<Buffer> unplaced);

  const LaunchPlan *plan;
  std::vector<Buffer> counters;
  /// From the bottom up.
  std::vector<Buffer> buffers;
};

} // namespace gpufuse

#endif // GPUFUSE_RUNTIME_WORKSPACELAYOUT_H
