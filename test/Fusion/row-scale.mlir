// An RMS norm between two GEMMs, by each route that the numerics allow.

// DEFINE: %{fuse} = gpufuse-opt --gpufuse-import
// RUN: %{fuse} %s --gpufuse-fuse | FileCheck %s --check-prefix=DEFERRED
// RUN: %{fuse} %s --gpufuse-fuse='numerics=strict fusion=max' \
// RUN:   | FileCheck %s --check-prefixes=STRICT,CLUSTER
// RUN: sed s/bf16/f16/g %s | %{fuse} --gpufuse-fuse='fusion=max' \
// RUN:   | FileCheck %s --check-prefixes=HALF,CLUSTER
// RUN: sed s/bf16/f16/g %s | %{fuse} --gpufuse-fuse='fusion=max arch=sm_80' \
// RUN:   | FileCheck %s --check-prefix=PASS
// RUN: %{fuse} %s --gpufuse-fuse='fusion=none' | FileCheck %s --check-prefix=NONE
// RUN: %{fuse} %s \
// RUN:   --gpufuse-fuse='fusion=max choices={row scale of 4096x1024 between GEMMs=before the GEMM}' \
// RUN:   | FileCheck %s --check-prefix=CLUSTER

// DEFERRED: %[[H:.*]]:2 = gpufuse.kernel "gemm_reduce"
// DEFERRED:   gpufuse.partial sum %{{.*}} over columns to 1
// DEFERRED: gpufuse.kernel "gemm" {{.*}} = %[[H]]#0 {{.*}} = %[[H]]#1
// DEFERRED:   %[[DOT:.*]] = gpufuse.dot
// DEFERRED:   %[[SUM:.*]] = gpufuse.combine %{{.*}}[m]
// DEFERRED:   %[[SCALE:.*]] = math.rsqrt %[[SUM]]
// DEFERRED:   arith.mulf %[[DOT]], %[[SCALE]]
// DEFERRED-NOT: gpufuse.kernel

// STRICT: under strict numerics no scale moves across a GEMM
// HALF: could overflow f16 or fp8 without its row scale
// CLUSTER: gpufuse.kernel "gemm_reduce"
// CLUSTER:   gpufuse.reduce sum
// CLUSTER:   math.rsqrt
// CLUSTER: gpufuse.kernel "gemm"
// CLUSTER-NOT: gpufuse.kernel

// The last pass normalises what was stored, so the sum is of rounded values.
// PASS: it needs a reduction over many tiles
// PASS: gpufuse.kernel "gemm_reduce"
// PASS:   %[[STORED:.*]] = arith.truncf
// PASS:   %[[WIDE:.*]] = arith.extf %[[STORED]]
// PASS:   %[[SQUARE:.*]] = arith.mulf %[[WIDE]], %[[WIDE]]
// PASS:   gpufuse.partial sum %[[SQUARE]]
// PASS: gpufuse.kernel "elementwise"
// PASS: gpufuse.kernel "gemm"

// NONE: fusion into GEMMs is turned off
// NONE: gpufuse.kernel "gemm"
// NONE: gpufuse.kernel "reduce"
// NONE: gpufuse.kernel "gemm"

!half = tensor<4096x1024xbf16>
!wide = tensor<4096x1024xf32>
func.func @main(%x: !half, %w: tensor<1024x1024xbf16>) -> !half {
  %zero = arith.constant dense<0.0> : !half
  %h = linalg.matmul ins(%x, %w : !half, tensor<1024x1024xbf16>) outs(%zero : !half) -> !half
  %h32 = arith.extf %h : !half to !wide
  %squares = arith.mulf %h32, %h32 : !wide
  %none = arith.constant dense<0.0> : tensor<4096xf32>
  %sum = linalg.reduce { arith.addf } ins(%squares : !wide) outs(%none : tensor<4096xf32>) dimensions = [1]
  %scale = math.rsqrt %sum : tensor<4096xf32>
  %empty = tensor.empty() : !wide
  %scales = linalg.broadcast ins(%scale : tensor<4096xf32>) outs(%empty : !wide) dimensions = [1]
  %normed = arith.mulf %h32, %scales : !wide
  %a = arith.truncf %normed : !wide to !half
  %y = linalg.matmul ins(%a, %w : !half, tensor<1024x1024xbf16>) outs(%zero : !half) -> !half
  return %y : !half
}
