// RUN: gpufuse-opt %s --gpufuse-name-locations --gpufuse-lower-tosa --gpufuse-generalize \
// RUN:   --verify-diagnostics --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!t = tensor<4x4xf32>

// CHECK-LABEL: func @named(
// CHECK: linalg.generic {{.*}} "reduction"]} ins(%arg0, %arg0 : {{.*}}) outs(%arg0
// CHECK: } -> tensor<4x4xf32> loc("linalg.matmul"("{{.*}}generalize.mlir":[[#@LINE+2]]:8))
func.func @named(%x: !t) -> !t {
  %0 = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return %0 : !t
}

// CHECK-LABEL: func @elementwise(
// CHECK: %[[N:.*]] = tensor.dim %arg1
// CHECK: tensor.empty(%[[N]])
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0) -> ()>, affine_map<(d0) -> (d0)>,
// CHECK: arith.select {{.*}} : f32
func.func @elementwise(%c: i1, %x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.select %c, %x, %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// TOSA's folder would make this zero, which it is not where x is NaN.
// CHECK-LABEL: func @times_zero(
// CHECK: arith.mulf
// CHECK: } -> tensor<4x4xf32> loc("tosa.mul"(
func.func @times_zero(%x: !t) -> !t {
  %zero = "tosa.const"() <{values = dense<0.0> : !t}> : () -> !t
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %0 = tosa.mul %x, %zero, %shift : (!t, !t, tensor<1xi8>) -> !t
  return %0 : !t
}

// CHECK-LABEL: func @unfilled(
// CHECK: %[[INIT:.*]] = linalg.generic
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: linalg.yield %[[ZERO]]
// CHECK: linalg.generic {{.*}} outs(%[[INIT]]
func.func @unfilled(%x: !t) -> !t {
  %empty = tensor.empty() : !t
  // expected-warning @+1 {{accumulates into a tensor.empty, whose contents are undefined; starting from zero}}
  %0 = linalg.matmul ins(%x, %x : !t, !t) outs(%empty : !t) -> !t
  return %0 : !t
}
