//===- GemmKernel.h - What the emitters of a GEMM kernel share --*- C++ -*-===//
//
// A main loop's emitter writes the kernel's outline. For each section it asks a
// TileEpilogue for what comes before and after the products. By then these
// names must be in scope:
//
//     work        the WorkItem
//     warp        this warp's number in its team
//     barrier     the team's barrier
//
// and those that `emitTeamState` declares.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_CODEGEN_GEMM_GEMMKERNEL_H
#define GPUFUSE_CODEGEN_GEMM_GEMMKERNEL_H

#include "IndexEmitter.h"
#include "KernelBuilder.h"
#include "gpufuse/Dialect/MatrixAccess.h"
#include "gpufuse/Target/GemmPlan.h"

namespace gpufuse {

struct GemmSection {
  SectionOp op;
  /// Tells its names from those of other sections. Empty if there is none.
  std::string suffix;
  llvm::SmallVector<MatrixAccess, 2> rhs;
  /// Its columns in one tile.
  int tileColumns;
  /// Whether a tile may reach past its last column.
  bool isRagged;
  /// Expressions for its width, the first column of the current tile, and the
  /// number of the column tile after its last.
  std::string columns, firstColumn, endTile;
};

class GemmKernel {
public:
  GemmKernel(KernelBuilder &builder, const KernelSummary &summary,
             const KernelConfig &config);

  /// Declares `work`, for the item with this number.
  void emitWork(llvm::StringRef item);
  /// Emits a branch on `work` with one arm for each section.
  void forEachSection(llvm::function_ref<void(const GemmSection &)> emitArm);

  /// Whether the epilogues have mbarriers, and their initialisation by a
  /// thread.
  bool hasTeamBarriers() const { return plan.exchangesRows || hasPrefetch(); }
  void emitTeamBarrierInit();
  /// Declares a team's regions of shared memory and what its epilogues carry
  /// from tile to tile. With several teams, `team` must be in scope.
  void emitTeamState();
  /// Comes after a team's last tile.
  void emitTeamExit();
  /// Comes before any access to global memory.
  void emitWaitForEarlierKernels();

  bool hasPrefetch() const { return plan.shared.operands.bytesPerTeam > 0; }
  bool hasStaging() const { return plan.shared.staging.bytesPerTeam > 0; }
  /// The size of a warp's buffer for pieces.
  int getStagingBytes() const;
  int getEpilogueWarps() const { return plan.warpsM * plan.warpsN; }
  /// How many teams share a tile.
  int getTeamsPerTile() const { return config.tileM / plan.teamRows; }
  /// Whether the depth may end within a step.
  bool isDepthRagged() const {
    return !lhs.domain.depth.isMultipleOf(config.tileK);
  }

  /// The coordinates, for `emitIndex`, where the variables have their names.
  static Coordinates getPoint() { return {"work.batch", "m", "n", "k"}; }

  /// Byte offsets into a team's control region.
  static constexpr int kOperandBarriers = 0, kExchangeBarriers = 32,
                       kTicketFlag = 48;

  KernelBuilder &builder;
  SourceWriter &out;
  const KernelSummary &summary;
  const KernelConfig &config;
  const GemmPlan plan;
  const MatrixAccess lhs;
  llvm::SmallVector<GemmSection, 1> sections;
  /// Whether a tile may reach past the last row.
  bool areRowsRagged;
  /// The tiles of the whole launch, and its items of work.
  Expr numTiles, numItems;

private:
  void declareTiles();
  void requireRange(const Expr &value, llvm::StringRef what);
};

void emitMultistageKernel(GemmKernel &gemm);
void emitWgmmaKernel(GemmKernel &gemm);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_GEMM_GEMMKERNEL_H
