// RUN: gpufuse-opt %s --gpufuse-import --gpufuse-fuse='fusion=max notes=0' \
// RUN:   | FileCheck %s --implicit-check-not=gpufuse.kernel --implicit-check-not=linalg

// A weight that is broadcast over the batch stays one matrix.
// CHECK-LABEL: @broadcast_weight
// CHECK: gpufuse.kernel "gemm" batch 1 rows 60
// CHECK: gpufuse.lhs %{{.*}}[m * 32 + k] depth 32 : tensor<3x20x32xf16>
// CHECK: gpufuse.dot %{{.*}}[n * 32 + k] : tensor<24x32xf16>
func.func @broadcast_weight(%x: tensor<3x20x32xf16>, %w: tensor<24x32xf16>) -> tensor<3x20x24xf16> {
  %zero = arith.constant dense<0.0> : tensor<3x20x24xf16>
  %e0 = tensor.empty() : tensor<32x24xf16>
  %wt = linalg.transpose ins(%w : tensor<24x32xf16>) outs(%e0 : tensor<32x24xf16>) permutation = [1, 0]
  %e1 = tensor.empty() : tensor<3x32x24xf16>
  %wb = linalg.broadcast ins(%wt : tensor<32x24xf16>) outs(%e1 : tensor<3x32x24xf16>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %wb : tensor<3x20x32xf16>, tensor<3x32x24xf16>) outs(%zero : tensor<3x20x24xf16>) -> tensor<3x20x24xf16>
  return %y : tensor<3x20x24xf16>
}

// Two batch dimensions that do not lead, and an accumulator that is not zero.
// CHECK-LABEL: @attention_scores
// CHECK: gpufuse.kernel "gemm" batch 6 rows 10
// CHECK: gpufuse.lhs %{{.*}}[(b floordiv 3) * 480 + m * 48 + (b mod 3) * 16 + k]
// CHECK: %[[DOT:.*]] = gpufuse.dot
// CHECK: %[[INIT:.*]] = gpufuse.load %{{.*}}[b * 120 + m * 12 + n]
// CHECK: arith.addf %[[DOT]], %[[INIT]]
func.func @attention_scores(%q: tensor<2x10x3x16xf32>, %k: tensor<2x12x3x16xf32>, %init: tensor<2x3x10x12xf32>) -> tensor<2x3x10x12xf32> {
  %y = linalg.contract indexing_maps = [affine_map<(b, h, s, t, d) -> (b, s, h, d)>,
                                        affine_map<(b, h, s, t, d) -> (b, t, h, d)>,
                                        affine_map<(b, h, s, t, d) -> (b, h, s, t)>]
      ins(%q, %k : tensor<2x10x3x16xf32>, tensor<2x12x3x16xf32>) outs(%init : tensor<2x3x10x12xf32>) -> tensor<2x3x10x12xf32>
  return %y : tensor<2x3x10x12xf32>
}

// The two contracted dimensions of %x are not adjacent, so it is copied.
// CHECK-LABEL: @scattered_depth
// CHECK: gpufuse.kernel "copy"
// CHECK: gpufuse.kernel "gemm" batch 1 rows 10
// CHECK: gpufuse.lhs %{{.*}}[m * 48 + k] depth 48
func.func @scattered_depth(%x: tensor<3x10x16xf16>, %w: tensor<3x16x8xf16>) -> tensor<10x8xf16> {
  %zero = arith.constant dense<0.0> : tensor<10x8xf16>
  %y = linalg.contract indexing_maps = [affine_map<(s, e, h, d) -> (h, s, d)>,
                                        affine_map<(s, e, h, d) -> (h, d, e)>,
                                        affine_map<(s, e, h, d) -> (s, e)>]
      ins(%x, %w : tensor<3x10x16xf16>, tensor<3x16x8xf16>) outs(%zero : tensor<10x8xf16>) -> tensor<10x8xf16>
  return %y : tensor<10x8xf16>
}

// (W x^T)^T is computed as x W^T, and operands widened from f16 stay f16.
// CHECK-LABEL: @swapped_and_widened
// CHECK: gpufuse.kernel "gemm" batch 1 rows 5
// CHECK: gpufuse.lhs %{{.*}} : tensor<5x32xf16>
// CHECK: gpufuse.store %{{.*}} to 0[m * 24 + n]
func.func @swapped_and_widened(%w: tensor<24x32xf16>, %x: tensor<5x32xf16>) -> tensor<5x24xf32> {
  %zero = arith.constant dense<0.0> : tensor<24x5xf32>
  %w32 = arith.extf %w : tensor<24x32xf16> to tensor<24x32xf32>
  %x32 = arith.extf %x : tensor<5x32xf16> to tensor<5x32xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%w32, %x32 : tensor<24x32xf32>, tensor<5x32xf32>) outs(%zero : tensor<24x5xf32>) -> tensor<24x5xf32>
  %e = tensor.empty() : tensor<5x24xf32>
  %t = linalg.transpose ins(%y : tensor<24x5xf32>) outs(%e : tensor<5x24xf32>) permutation = [1, 0]
  return %t : tensor<5x24xf32>
}

// A dynamic batch and sequence fold into M, and come apart again in the store.
// CHECK-LABEL: @dynamic_heads
// CHECK-SAME: {gpufuse.shape = #{{.*}}}
// CHECK: gpufuse.kernel "gemm" batch 1 rows s0 * s1
// CHECK: to 0[(m floordiv s1) * s1 * 48 + (n floordiv 16) * s1 * 16 + (m mod s1) * 16 + n mod 16]
func.func @dynamic_heads(%x: tensor<?x?x32xf16>, %w: tensor<32x48xf16>) -> tensor<?x3x?x16xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f16
  %b = tensor.dim %x, %c0 : tensor<?x?x32xf16>
  %s = tensor.dim %x, %c1 : tensor<?x?x32xf16>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x32xf16> into tensor<?x32xf16>
  %rows = tensor.dim %flat, %c0 : tensor<?x32xf16>
  %e0 = tensor.empty(%rows) : tensor<?x48xf16>
  %init = linalg.fill ins(%zero : f16) outs(%e0 : tensor<?x48xf16>) -> tensor<?x48xf16>
  %y = linalg.matmul ins(%flat, %w : tensor<?x32xf16>, tensor<32x48xf16>) outs(%init : tensor<?x48xf16>) -> tensor<?x48xf16>
  %heads = tensor.expand_shape %y [[0, 1], [2, 3]] output_shape [%b, %s, 3, 16] : tensor<?x48xf16> into tensor<?x?x3x16xf16>
  %e1 = tensor.empty(%b, %s) : tensor<?x3x?x16xf16>
  %t = linalg.transpose ins(%heads : tensor<?x?x3x16xf16>) outs(%e1 : tensor<?x3x?x16xf16>) permutation = [0, 2, 1, 3]
  return %t : tensor<?x3x?x16xf16>
}

// Halves of one weight become two accumulators, with the bias split to match.
// CHECK-LABEL: @packed_gate
// CHECK: gpufuse.kernel "gemm"
// CHECK: gpufuse.section columns 24
// CHECK-DAG: gpufuse.dot %[[W:.*]][k * 48 + n]
// CHECK-DAG: gpufuse.dot %[[W]][k * 48 + n + 24]
// CHECK-DAG: gpufuse.load %{{.*}}[n + 24]
func.func @packed_gate(%x: tensor<8x16xf32>, %w: tensor<16x48xf32>, %b: tensor<48xf32>) -> tensor<8x24xf32> {
  %e = tensor.empty() : tensor<8x48xf32>
  %bias = linalg.broadcast ins(%b : tensor<48xf32>) outs(%e : tensor<8x48xf32>) dimensions = [0]
  %y = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x48xf32>) outs(%bias : tensor<8x48xf32>) -> tensor<8x48xf32>
  %gate = tensor.extract_slice %y[0, 0] [8, 24] [1, 1] : tensor<8x48xf32> to tensor<8x24xf32>
  %up = tensor.extract_slice %y[0, 24] [8, 24] [1, 1] : tensor<8x48xf32> to tensor<8x24xf32>
  %out = arith.mulf %gate, %up : tensor<8x24xf32>
  return %out : tensor<8x24xf32>
}

// With nothing to contract, the result is the accumulator.
// CHECK-LABEL: @empty_depth
// CHECK: gpufuse.kernel "copy"
func.func @empty_depth(%x: tensor<2x0xf32>, %w: tensor<0x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<2x0xf32>, tensor<0x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
