// Each rewrite of the graph, and the plan that it leads to.

// RUN: gpufuse-opt %s --gpufuse-import -o /dev/null --mlir-disable-threading \
// RUN:   --gpufuse-fuse='fusion=max dump-graph dump-rewritten dump-plan choices={row scale of 256x64 between GEMMs=after the GEMM},{deferred row scale of 256x64x64 bf16=partials}' \
// RUN:   2>&1 | FileCheck %s

!x = tensor<256x64xbf16>
!w = tensor<64x64xbf16>
!wide = tensor<256x64xf32>
!row = tensor<256xf32>

func.func private @project(%x: !x, %w: !w) -> !x {
  %zero = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zero : !x) -> !x
  return %y : !x
}

// A result that is only used transposed is computed transposed.
// CHECK-LABEL: graph of @orient
// CHECK: gemm 256x64x64 bf16 of %0[m * 64 + k] and %1[k * 64 + n] at [m * 64 + n]
// CHECK: rewritten graph
// CHECK: gemm 64x256x64 bf16 of %1[k * 64 + m] and %0[n * 64 + k] at [n * 64 + m]
// CHECK: plan of
// CHECK: section 0: %{{.*}}[m * 256 + n] = bf16(dot(%0[n * 64 + k]))
func.func @orient(%x: !x, %w: !w) -> tensor<64x256xbf16> {
  %y = call @project(%x, %w) : (!x, !w) -> !x
  %empty = tensor.empty() : tensor<64x256xbf16>
  %t = linalg.transpose ins(%y : !x) outs(%empty : tensor<64x256xbf16>) permutation = [1, 0]
  return %t : tensor<64x256xbf16>
}

// CHECK-LABEL: graph of @split_columns
// CHECK: gemm 256x64x64
// CHECK: rewritten graph
// CHECK: %[[GATE:[0-9]+]] : {{.*}} gemm 256x32x64 {{.*}} and %1[k * 64 + n] at
// CHECK: %[[UP:[0-9]+]] : {{.*}} gemm 256x32x64 {{.*}} and %1[k * 64 + n + 32] at
// CHECK: mulf(%[[GATE]][m], %[[UP]][m])
// CHECK: slices of 256x64x64 bf16 -> split
// CHECK: = bf16(mulf(dot(%1[k * 64 + n]), dot(%1[k * 64 + n + 32])))
func.func @split_columns(%x: !x, %w: !w) -> tensor<256x32xbf16> {
  %y = call @project(%x, %w) : (!x, !w) -> !x
  %gate = tensor.extract_slice %y[0, 0] [256, 32] [1, 1] : !x to tensor<256x32xbf16>
  %up = tensor.extract_slice %y[0, 32] [256, 32] [1, 1] : !x to tensor<256x32xbf16>
  %product = arith.mulf %gate, %up : tensor<256x32xbf16>
  return %product : tensor<256x32xbf16>
}

// CHECK-LABEL: graph of @defer_row_scale
// CHECK: %[[H:[0-9]+]] : {{.*}} gemm
// CHECK: %[[SCALE:[0-9]+]] : 256 x f32 = rsqrt
// CHECK: mulf(%[[H]][m], %[[SCALE]][m floordiv 64])
// CHECK: rewritten graph
// CHECK: %[[UNSCALED:[0-9]+]] : 256 x 64 x f32 = gemm {{.*}} of %[[H]][m * 64 + k]
// CHECK: mulf(%[[UNSCALED]][m], %[[SCALE]][m floordiv 64])
// CHECK: row scale of 256x64 between GEMMs -> after the GEMM
// CHECK: partials 0.0 = sum over columns of mulf(
// CHECK: kernel 1
// CHECK: bf16(mulf(dot(%1[k * 64 + n]), rsqrt(member 0(partials 0.0[m]))))
func.func @defer_row_scale(%x: !x, %w: !w) -> !x {
  %h = call @project(%x, %w) : (!x, !w) -> !x
  %wide = arith.extf %h : !x to !wide
  %squares = arith.mulf %wide, %wide : !wide
  %zero = arith.constant dense<0.0> : !row
  %sum = linalg.reduce { arith.addf } ins(%squares : !wide) outs(%zero : !row) dimensions = [1]
  %scale = math.rsqrt %sum : !row
  %scales = linalg.broadcast ins(%scale : !row) outs(%wide : !wide) dimensions = [1]
  %normed = arith.mulf %wide, %scales : !wide
  %a = arith.truncf %normed : !wide to !x
  %y = call @project(%a, %w) : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: graph of @reduce_row_gather
// CHECK: gather %[[Y:[0-9]+]](
// CHECK: rewritten graph
// CHECK: sum(select(eq([n], {{.*}}), %[[Y]][m * 64 + n], 0)) over 64
// CHECK: kernel 0
// CHECK-NOT: kernel 1
func.func @reduce_row_gather(%x: !x, %w: !w, %labels: tensor<256xindex>) -> tensor<256xbf16> {
  %y = call @project(%x, %w) : (!x, !w) -> !x
  %picked = tensor.generate {
  ^bb0(%m: index):
    %label = tensor.extract %labels[%m] : tensor<256xindex>
    %logit = tensor.extract %y[%m, %label] : !x
    tensor.yield %logit : bf16
  } : tensor<256xbf16>
  return %picked : tensor<256xbf16>
}

// A step sees the sum in its own type. The product is still not rounded.
// CHECK-LABEL: graph of @pin
// CHECK: = addf(
// CHECK: rewritten graph
// CHECK: gemm {{.*}} at [m * 64 + n]{{$}}
// CHECK: = extf(bf16(addf(
func.func @pin(%x: !x, %w: !w) -> !x {
  %y = call @project(%x, %w) : (!x, !w) -> !x
  %sum = arith.addf %y, %x : !x
  %floor = math.floor %sum : !x
  return %floor : !x
}
