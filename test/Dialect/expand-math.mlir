// RUN: gpufuse-opt %s --gpufuse-expand-math | FileCheck %s --implicit-check-not=math.sincos

// CHECK-LABEL: @cube
// CHECK: %[[X:.*]] = gpufuse.load
// CHECK-NEXT: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %[[X]]
// CHECK-NEXT: %[[HALF:.*]] = arith.constant 5.0
// CHECK-NEXT: math.powf %[[CUBE]], %[[HALF]]
func.func @cube(%a: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xf32>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %three = arith.constant 3.0 : f32
      %c = math.powf %x, %three : f32
      %half = arith.constant 0.5 : f32
      %y = math.powf %c, %half : f32
      gpufuse.store %y to 0[m * 64 + n] : f32
    }
  }
  return %r : tensor<8x64xf32>
}

// CHECK-LABEL: @two_results
// CHECK-NOT: math.sin
// CHECK: math.cos
func.func @two_results(%a: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xf32>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %s, %y = math.sincos %x : f32
      gpufuse.store %y to 0[m * 64 + n] : f32
    }
  }
  return %r : tensor<8x64xf32>
}
