//===- Work.cuh - Which tile a block computes -----------------------------===//
//
// The grid has one dimension, so no extent meets the limit of the other two.
// Each run of `kClusterM * kClusterN` blocks is a cluster, and takes one item
// of work at a time: a rectangle of tiles, and a part of the depth.
//
// Items go down a band of `kBand` cluster rows before they move to the next
// column, so those that run together share operands in L2:
//
//     0  2  4
//     1  3  5      kBand = 2
//     6  7  8
//
//===----------------------------------------------------------------------===//

template <int kClusterM, int kClusterN, int kBand, int kSplits>
struct WorkItem {
  static constexpr int kBlocks = kClusterM * kClusterN;

  static DEVICE u32 getCluster() { return blockIdx.x / kBlocks; }
  static DEVICE u32 getNumClusters() { return gridDim.x / kBlocks; }
  /// This block's place in its cluster.
  static DEVICE u32 getBlockM() { return blockIdx.x % kBlocks / kClusterN; }
  static DEVICE u32 getBlockN() { return blockIdx.x % kClusterN; }
  /// The blocks of the cluster that have this one's rows, and its columns.
  static DEVICE u16 getRowPeers() {
    return ((1 << kClusterN) - 1) << getBlockM() * kClusterN;
  }
  static DEVICE u16 getColumnPeers() {
    return ((1 << kBlocks) - 1) / ((1 << kClusterN) - 1) << getBlockN();
  }

  static DEVICE u32 countSteps(u32 item, u32 depthSteps) {
    return depthSteps / kSplits + (item % kSplits < depthSteps % kSplits);
  }

  /// The counts of tiles are multiples of the cluster's sides.
  DEVICE WorkItem(u32 item, u32 rowTiles, u32 columnTiles, u32 depthSteps) {
    split = item % kSplits;
    item /= kSplits;
    tile = item * kBlocks + blockIdx.x % kBlocks;
    firstStep =
        split * (depthSteps / kSplits) + min(split, depthSteps % kSplits);
    steps = countSteps(split, depthSteps);

    u32 height = rowTiles / kClusterM, width = columnTiles / kClusterN;
    batch = item / (height * width);
    item %= height * width;
    u32 top = item / width / kBand * kBand;
    u32 bandHeight = kBand == 1 ? 1 : min(u32(kBand), height - top);
    item -= top * width;
    rowTile = (top + item % bandHeight) * kClusterM + getBlockM();
    columnTile = item / bandHeight * kClusterN + getBlockN();
  }

  int batch, rowTile, columnTile;
  /// A number that only the other parts of this tile's depth share.
  u32 tile;
  u32 split;
  int firstStep, steps;
};
