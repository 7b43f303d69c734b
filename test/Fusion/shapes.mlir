// RUN: gpufuse-opt %s --split-input-file --verify-diagnostics --mlir-print-local-scope \
// RUN:   --gpufuse-import --gpufuse-fuse='notes=0' | FileCheck %s

// The ops tie all three dynamic extents to one symbol.
// CHECK-LABEL: @related
// CHECK-SAME: affine_map<()[s0] -> (s0 * 4)>
// CHECK-SAME: affine_map<()[s0] -> (s0, 4)>
// CHECK-SAME: affine_map<()[s0] -> (s0 * 4)>
// CHECK: %[[DIM:.*]] = tensor.dim %arg0
// CHECK: %[[S0:.*]] = arith.divui %[[DIM]], %c4
// CHECK: gpufuse.kernel {{.*}} sizes(%[[S0]])
func.func @related(%flat: tensor<?xf32>, %rows: tensor<?x4xf32>) -> tensor<?xf32> {
  %other = tensor.collapse_shape %rows [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %sum = arith.addf %flat, %other : tensor<?xf32>
  return %sum : tensor<?xf32>
}

// -----

func.func @contradiction(%x: tensor<?xf32>) -> (tensor<3xf32>, tensor<4xf32>) {
  %three = tensor.cast %x : tensor<?xf32> to tensor<3xf32>
  // expected-error @+1 {{this op needs extents 3 and 4 to be equal}}
  %four = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  return %three, %four : tensor<3xf32>, tensor<4xf32>
}

// -----

// The ops show only that a * b = c * d. The attributes say the rest.
// CHECK-LABEL: @stated
// CHECK: gpufuse.kernel "elementwise" batch 1 rows 1
// CHECK: gpufuse.section columns s0 * s1
#shape = affine_map<()[s0, s1] -> (s0, s1)>
func.func @stated(%x: tensor<?x?xf32> {gpufuse.shape = #shape},
                  %y: tensor<?x?xf32> {gpufuse.shape = #shape}) -> tensor<?xf32> {
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %b = tensor.collapse_shape %y [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %sum = arith.addf %a, %b : tensor<?xf32>
  return %sum : tensor<?xf32>
}
