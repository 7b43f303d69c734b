// RUN: gpufuse-opt %s --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: gpufuse run %s --device sim --check --entry dynamic --dim s0=6

// Comments and strings keep their arith.maxf.
// CHECK-LABEL: func @scalars(
// CHECK-SAME: note = "arith.maxf"
// CHECK: arith.maximumf {{.*}}:[[#@LINE+3]]:8)
// CHECK: arith.minimumf
func.func @scalars(%x: f32) -> f32 attributes {note = "arith.maxf"} {
  %0 = arith.maxf %x, %x : f32
  %1 = arith.minf %0, %x : f32
  return %1 : f32
}

// CHECK-LABEL: func @matmuls(
// CHECK: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d2, d1)>,
// CHECK: linalg.batch_matmul indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d2, d3)>,
// CHECK-SAME: :[[#@LINE+5]]:8)
func.func @matmuls(%a: tensor<4x2xf32>, %c: tensor<2x2xf32>, %b: tensor<1x2x4xf32>) -> tensor<1x2x2xf32> {
  %0 = linalg.matmul_transpose_a ins(%a, %a : tensor<4x2xf32>, tensor<4x2xf32>)
      outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2]] : tensor<2x2xf32> into tensor<1x2x2xf32>
  %2 = linalg.batch_matmul_transpose_b ins(%b, %b : tensor<1x2x4xf32>, tensor<1x2x4xf32>)
      outs(%1 : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  return %2 : tensor<1x2x2xf32>
}

// CHECK-LABEL: func @dynamic(
// CHECK: %[[EXTENT:.*]] = arith.divui
// CHECK: output_shape [4, %[[EXTENT]], 2] {{.*}}:[[#@LINE+2]]:
func.func @dynamic(%x: tensor<4x?xf32>) -> tensor<4x?x2xf32> {
  %0 = tensor.expand_shape %x [[0], [1, 2]]
      : tensor<4x?xf32> into tensor<4x?x2xf32>
  return %0 : tensor<4x?x2xf32>
}
