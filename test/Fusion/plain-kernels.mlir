// RUN: gpufuse-opt %s --gpufuse-import --gpufuse-fuse='notes=0' \
// RUN:   | FileCheck %s --implicit-check-not=gpufuse.kernel

// Reductions of one input along one axis share a kernel, and absorb producers.
// CHECK-LABEL: @column_statistics
// CHECK: gpufuse.kernel "reduce" batch 1 rows 40
// CHECK: %[[X:.*]] = gpufuse.load %{{.*}}[n * 40 + m]
// CHECK-DAG: gpufuse.reduce max %[[X]]
// CHECK-DAG: %[[E:.*]] = math.exp %[[X]]
// CHECK-DAG: gpufuse.reduce sum %[[E]]
func.func @column_statistics(%x: tensor<72x40xf32>, %c: tensor<40xf32>) -> (tensor<40xf32>, tensor<40xf32>) {
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<72x40xf32>) outs(%c : tensor<40xf32>) dimensions = [0]
  %e = math.exp %x : tensor<72x40xf32>
  %sum = linalg.reduce { arith.addf } ins(%e : tensor<72x40xf32>) outs(%c : tensor<40xf32>) dimensions = [0]
  return %max, %sum : tensor<40xf32>, tensor<40xf32>
}

// A combiner that is not associative runs in order.
// CHECK-LABEL: @horner
// CHECK: gpufuse.kernel "reduce"
// CHECK: gpufuse.fold
func.func @horner(%x: tensor<4x9xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.reduce ins(%x : tensor<4x9xf32>) outs(%c : tensor<4xf32>) dimensions = [1]
    (%element: f32, %running: f32) {
      %twice = arith.addf %running, %running : f32
      %next = arith.addf %twice, %element : f32
      linalg.yield %next : f32
    }
  return %y : tensor<4xf32>
}

// f64 between narrower types is computed in f32, and the explicit cast is kept.
// CHECK-LABEL: @f64_inside
// CHECK: gpufuse.kernel "elementwise"
// CHECK-NOT: f64
// CHECK: arith.truncf %{{.*}} : f32 to f16
// CHECK: arith.extf
// CHECK: math.exp
func.func @f64_inside(%x: tensor<8xf32>) -> tensor<8xf16> {
  %wide = arith.extf %x : tensor<8xf32> to tensor<8xf64>
  %square = arith.mulf %wide, %wide : tensor<8xf64>
  %narrow = arith.truncf %square : tensor<8xf64> to tensor<8xf16>
  %y = math.exp %narrow : tensor<8xf16>
  return %y : tensor<8xf16>
}
