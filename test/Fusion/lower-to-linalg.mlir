// RUN: gpufuse-opt %s --split-input-file --verify-diagnostics --gpufuse-lower-to-linalg \
// RUN:   | FileCheck %s --implicit-check-not=gpufuse.kernel

// test/Generated checks the values. These check the form.

// Plain accesses become operands, so the GEMM is a contraction to any pass.
// CHECK-LABEL: @linear
// CHECK: %[[ACC:.*]] = linalg.generic {{.*}}["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 :
// CHECK: %[[Y:.*]] = linalg.generic {{.*}} ins(%arg2, %[[ACC]] :
// CHECK-NOT: tensor.extract
// CHECK: return %[[Y]]
func.func @linear(%a: tensor<8x64xf16>, %b: tensor<72x64xf16>, %c: tensor<72xf32>) -> tensor<72x8xf32> {
  %y = gpufuse.kernel "linear" batch 1 rows 8
      ins(%x = %a : tensor<8x64xf16>, %w = %b : tensor<72x64xf16>, %bias = %c : tensor<72xf32>)
      -> (tensor<72x8xf32>) {
    gpufuse.lhs %x[m * 64 + k] depth 64 : tensor<8x64xf16>
    gpufuse.section columns 72 {
      %acc = gpufuse.dot %w[n * 64 + k] : tensor<72x64xf16>
      %0 = gpufuse.load %bias[n] : tensor<72xf32>
      %1 = arith.addf %acc, %0 : f32
      gpufuse.store %1 to 0[n * 8 + m] : f32
    }
  }
  return %y : tensor<72x8xf32>
}

// -----

// CHECK-LABEL: @partials
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: linalg.generic
// CHECK: tensor.extract
func.func @partials(%a: tensor<8x8xf32>) -> tensor<8xf32> {
  %p = gpufuse.kernel "logits" batch 1 rows 8 ins(%x = %a : tensor<8x8xf32>)
      -> (!gpufuse.partials<expsum>) {
    gpufuse.lhs %x[m * 8 + k] depth 8 : tensor<8x8xf32>
    gpufuse.section columns 8 {
      %acc = gpufuse.dot %x[k * 8 + n] : tensor<8x8xf32>
      gpufuse.partial expsum %acc over columns to 0
    }
  }
  %y = gpufuse.kernel "finish" batch 1 rows 8 ins(%q = %p : !gpufuse.partials<expsum>)
      -> (tensor<8xf32>) {
    gpufuse.section columns 1 {
      %shift, %sum = gpufuse.combine %q[m] : !gpufuse.partials<expsum> -> f32, f32
      gpufuse.store %sum to 0[m] : f32
    }
  }
  return %y : tensor<8xf32>
}

// -----

func.func @partials_from_outside(%p: !gpufuse.partials<sum>) -> tensor<8xf32> {
  // expected-error @+1 {{reads partials that no kernel here writes}}
  %y = gpufuse.kernel "finish" batch 1 rows 8 ins(%q = %p : !gpufuse.partials<sum>)
      -> (tensor<8xf32>) {
    gpufuse.section columns 1 {
      %sum = gpufuse.combine %q[m] : !gpufuse.partials<sum> -> f32
      gpufuse.store %sum to 0[m] : f32
    }
  }
  return %y : tensor<8xf32>
}
