// RUN: gpufuse-opt %s --gpufuse-import --gpufuse-fuse='notes=0' | FileCheck %s

func.func private @attention(tensor<2x4x8xf32>) -> (tensor<8x8xf32>, f32)
func.func private @tick()

// Foreign ops keep their order, and kernels form on both sides of them.
// CHECK-LABEL: @around_a_call
// CHECK: call @tick
// CHECK: %[[Q:.*]] = gpufuse.kernel "gemm"
// CHECK: math.tanh
// CHECK: %[[HEADS:.*]] = tensor.expand_shape %[[Q]]
// CHECK: %[[A:.*]]:2 = call @attention(%[[HEADS]])
// CHECK: call @tick
// CHECK: %[[SCALE:.*]] = tensor.from_elements %[[A]]#1
// CHECK: %[[Y:.*]] = gpufuse.kernel "gemm" {{.*}} = %[[A]]#0 {{.*}} = %[[SCALE]]
// CHECK: return %[[Y]]
func.func @around_a_call(%x: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x8xf32>
  %q = linalg.matmul ins(%x, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zero : tensor<8x8xf32>) -> tensor<8x8xf32>
  call @tick() : () -> ()
  %t = math.tanh %q : tensor<8x8xf32>
  %heads = tensor.expand_shape %t [[0, 1], [2]] output_shape [2, 4, 8] : tensor<8x8xf32> into tensor<2x4x8xf32>
  %a, %scale = call @attention(%heads) : (tensor<2x4x8xf32>) -> (tensor<8x8xf32>, f32)
  %y = linalg.matmul ins(%a, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zero : tensor<8x8xf32>) -> tensor<8x8xf32>
  call @tick() : () -> ()
  %scales = tensor.splat %scale : tensor<8x8xf32>
  %out = arith.mulf %y, %scales : tensor<8x8xf32>
  return %out : tensor<8x8xf32>
}

// A value that a loop's body captures is written before the loop.
// CHECK-LABEL: @captured
// CHECK: %[[E:.*]] = gpufuse.kernel "elementwise"
// CHECK: scf.for
// CHECK: "other.step"(%{{.*}}, %[[E]])
func.func @captured(%x: tensor<8xf32>, %n: index) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e = math.exp %x : tensor<8xf32>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x) -> tensor<8xf32> {
    %next = "other.step"(%state, %e) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @refused
// CHECK: linalg.generic
// CHECK-SAME: gpufuse.refusal = "kernels cannot hold one of its types"
func.func @refused(%x: tensor<8xi3>) -> tensor<8xi3> {
  %y = arith.addi %x, %x : tensor<8xi3>
  return %y : tensor<8xi3>
}

// A program owns its results, so each is written even if it is an argument.
// CHECK-LABEL: @same_result_twice
// CHECK: %[[R:.*]]:2 = gpufuse.kernel "copy"
// CHECK: return %[[R]]#0, %[[R]]#1
func.func @same_result_twice(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  return %x, %x : tensor<8xf32>, tensor<8xf32>
}
