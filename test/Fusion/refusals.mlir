// RUN: gpufuse-opt %s --split-input-file --gpufuse-import --gpufuse-fuse='fusion=max' \
// RUN:   | FileCheck %s

!square = tensor<64x64xf32>
// CHECK: fused = false, op = "arith.addf", where = "{{.*}}", text = "it needs elements from other rows
// CHECK-LABEL: @plus_transpose
// CHECK: gpufuse.kernel "gemm"
// CHECK: gpufuse.kernel "elementwise"
func.func @plus_transpose(%x: !square, %c: !square) -> !square {
  %y = linalg.matmul ins(%x, %x : !square, !square) outs(%c : !square) -> !square
  %t = linalg.transpose ins(%y : !square) outs(%c : !square) permutation = [1, 0]
  %sum = arith.addf %y, %t : !square
  return %sum : !square
}

// -----

// The sum needs both GEMMs. In the first it would close a cycle.
!square = tensor<64x64xf32>
// CHECK: fused = false, op = "math.exp", where = "{{.*}}", text = "it is an operand of a GEMM
// CHECK-LABEL: @diamond
// CHECK: gpufuse.kernel "elementwise"
// CHECK: %[[Y:.*]] = gpufuse.kernel "gemm"
// CHECK-NOT: arith.subf
// CHECK: gpufuse.kernel "gemm" {{.*}} = %[[Y]]
// CHECK: arith.subf
// CHECK-NOT: gpufuse.kernel
func.func @diamond(%x: !square, %c: !square) -> !square {
  %e = math.exp %x : !square
  %y = linalg.matmul ins(%e, %x : !square, !square) outs(%c : !square) -> !square
  %z = linalg.matmul ins(%y, %x : !square, !square) outs(%c : !square) -> !square
  %out = arith.subf %y, %z : !square
  return %out : !square
}

// -----

// CHECK: text = "no tile is wide enough for the columns that it needs at once"
// CHECK-LABEL: @wide_groups
func.func @wide_groups(%x: tensor<8x8xf32>, %w: tensor<8x1024xf32>, %c: tensor<8x1024xf32>, %s: tensor<8x2xf32>) -> tensor<8x2xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<8x8xf32>, tensor<8x1024xf32>) outs(%c : tensor<8x1024xf32>) -> tensor<8x1024xf32>
  %groups = tensor.expand_shape %y [[0], [1, 2]] output_shape [8, 2, 512] : tensor<8x1024xf32> into tensor<8x2x512xf32>
  %sum = linalg.reduce { arith.addf } ins(%groups : tensor<8x2x512xf32>) outs(%s : tensor<8x2xf32>) dimensions = [2]
  return %sum : tensor<8x2xf32>
}
