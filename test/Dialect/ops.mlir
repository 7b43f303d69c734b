// RUN: gpufuse-opt %s | gpufuse-opt | FileCheck %s
// RUN: gpufuse-opt %s --mlir-print-op-generic | gpufuse-opt | FileCheck %s
// RUN: gpufuse-opt %s --emit-bytecode | gpufuse-opt | FileCheck %s

// CHECK-LABEL: @sections
func.func @sections(%arg0: tensor<?x64xbf16>, %arg1: tensor<256x64xbf16>, %rows: index)
    -> (tensor<2x?x64xf32>, !gpufuse.partials<moments>) {
  // CHECK: gpufuse.kernel "qk" batch 1 rows s0 sizes(%arg2)
  // CHECK-SAME: attributes {numerics = 1 : i32}
  %0:2 = gpufuse.kernel "qk" batch 1 rows s0 sizes(%rows)
      ins(%x = %arg0 : tensor<?x64xbf16>, %w = %arg1 : tensor<256x64xbf16>)
      -> (tensor<2x?x64xf32>, !gpufuse.partials<moments>)
      attributes {numerics = 1 : i32} {
    // CHECK: gpufuse.lhs %{{.*}}[m * 64 + k] depth 64 : tensor<?x64xbf16> -> f32 {
    %total = gpufuse.lhs %x[k + 64 * m] depth 64 : tensor<?x64xbf16> -> f32 {
    ^bb0(%element: bf16):
      %wide = arith.extf %element : bf16 to f32
      gpufuse.yield %element, %wide : bf16, f32
    }
    gpufuse.section columns 128 {
      %acc = gpufuse.dot %w[n * 64 + k] : tensor<256x64xbf16>
      // CHECK: gpufuse.reduce max %{{.*}} group 64 : f32
      %max = gpufuse.reduce max %acc group 64 : f32
      // CHECK: gpufuse.shuffle %{{.*}} [1, 0] : f32
      %other = gpufuse.shuffle %max [1, 0] : f32
      // CHECK: to 0[(n floordiv 64) * s0 * 64 + m * 64 + n mod 64] : f32
      gpufuse.store %other to 0[n mod 64 + (n floordiv 64 * s0 + m) * 64] : f32
    }
    gpufuse.section columns 128 {
      // CHECK: gpufuse.dot %{{.*}}[n * 64 + k + 8192]
      %acc = gpufuse.dot %w[(n + 128) * 64 + k] : tensor<256x64xbf16>
      %scaled = arith.mulf %acc, %total : f32
      // CHECK: gpufuse.partial moments %{{.*}} over columns to 1
      gpufuse.partial moments %scaled over columns to 1
    }
  }
  return %0#0, %0#1 : tensor<2x?x64xf32>, !gpufuse.partials<moments>
}

// CHECK-LABEL: @plain
func.func @plain(%arg0: tensor<32xf32>, %arg1: !gpufuse.partials<expsum>) -> tensor<4xf32> {
  %0 = gpufuse.kernel "plain" batch 1 rows 4
      ins(%x = %arg0 : tensor<32xf32>, %p = %arg1 : !gpufuse.partials<expsum>) -> (tensor<4xf32>) {
    gpufuse.section columns 8 {
      // The ranges of m and n remove the division.
      // CHECK: gpufuse.index [m - n + 7]
      %at = gpufuse.index [(m * 8 + n) floordiv 8 + 7 - n]
      %element = gpufuse.gather %x[%at] : tensor<32xf32>
      // CHECK: gpufuse.combine %{{.*}}[m] : !gpufuse.partials<expsum> -> f32, f32
      %shift, %sum = gpufuse.combine %p[m] : !gpufuse.partials<expsum> -> f32, f32
      // CHECK: gpufuse.fold(%{{.*}} : f32) over(%{{.*}} : f32) -> f32
      %last = gpufuse.fold(%sum : f32) over(%element : f32) -> f32 {
      ^bb0(%running: f32, %next: f32):
        %less = arith.subf %running, %next : f32
        gpufuse.yield %less : f32
      }
      gpufuse.store %last to 0[m] : f32
    }
  }
  return %0 : tensor<4xf32>
}
