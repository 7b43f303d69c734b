// RUN: gpufuse-opt %s --gpufuse-approximate-math -o %t
// RUN: FileCheck %s --implicit-check-not=gpufuse.approximation < %t
// RUN: gpufuse-opt %t --gpufuse-approximate-math | diff %t -

// CHECK-LABEL: @rounded
// CHECK: %[[NEGATED:.*]] = arith.negf
// CHECK: math.erfc %[[NEGATED]] {gpufuse.approximation = "coarseOneMinusErf"
func.func @rounded(%a: tensor<8x64xf32>) -> tensor<8x64xbf16> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xbf16>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %one = arith.constant 1.0 : f32
      %e = math.erf %x : f32
      %s = arith.addf %one, %e : f32
      %y = arith.truncf %s : f32 to bf16
      gpufuse.store %y to 0[m * 64 + n] : bf16
    }
  }
  return %r : tensor<8x64xbf16>
}

// CHECK-LABEL: @unrounded
// CHECK: math.erf %
func.func @unrounded(%a: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xf32>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %one = arith.constant 1.0 : f32
      %e = math.erf %x : f32
      %y = arith.addf %one, %e : f32
      gpufuse.store %y to 0[m * 64 + n] : f32
    }
  }
  return %r : tensor<8x64xf32>
}

// A divisor of at least 1 needs no care, and absorbs a subnormal.
// CHECK-LABEL: @sigmoid
// CHECK: math.exp2 %{{.*}} {gpufuse.approximation = "exp2Normal"}
// CHECK: arith.divf %{{.*}} {gpufuse.approximation = "reciprocalNormal"}
func.func @sigmoid(%a: tensor<8x64xf32>) -> tensor<8x64xf16> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xf16>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %one = arith.constant 1.0 : f32
      %e = math.exp %x : f32
      %s = arith.addf %one, %e : f32
      %q = arith.divf %one, %s : f32
      %y = arith.truncf %q : f32 to f16
      gpufuse.store %y to 0[m * 64 + n] : f16
    }
  }
  return %r : tensor<8x64xf16>
}

// A logarithm would magnify one.
// CHECK-LABEL: @subnormal
// CHECK: math.exp2 %{{.*}} {gpufuse.approximation = "exp2"}
// CHECK: math.log %{{.*}} {gpufuse.approximation = "log"}
func.func @subnormal(%a: tensor<8x64xf32>) -> tensor<8x64xbf16> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xbf16>) {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %e = math.exp %x : f32
      %l = math.log %e : f32
      %y = arith.truncf %l : f32 to bf16
      gpufuse.store %y to 0[m * 64 + n] : bf16
    }
  }
  return %r : tensor<8x64xbf16>
}

// CHECK-LABEL: @strict
// CHECK: math.tanh
func.func @strict(%a: tensor<8x64xf32>) -> tensor<8x64xbf16> {
  %r = gpufuse.kernel "k" batch 1 rows 8 ins(%t = %a : tensor<8x64xf32>) -> (tensor<8x64xbf16>) attributes {numerics = 1 : i32} {
    gpufuse.section columns 64 {
      %x = gpufuse.load %t[m * 64 + n] : tensor<8x64xf32>
      %e = math.tanh %x {gpufuse.approximation = "coarseTanh"} : f32
      %y = arith.truncf %e : f32 to bf16
      gpufuse.store %y to 0[m * 64 + n] : bf16
    }
  }
  return %r : tensor<8x64xbf16>
}
