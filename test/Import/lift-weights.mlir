// RUN: gpufuse-opt %s --split-input-file --gpufuse-lift-weights --cse | FileCheck %s

// Elided weights of one type stay apart. A named one is one weight however
// often it is mentioned, and one with a blob stays a constant.
// CHECK-LABEL: func @kinds(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<2xf32> {keep.me}, %[[Q:[a-z0-9]+]]: tensor<2xf32>, %[[K:[a-z0-9]+]]: tensor<2xf32>, %[[NAMED:[a-z0-9]+]]: tensor<2xf32>)
// CHECK-NEXT: %[[BLOB:.*]] = arith.constant dense_resource<blob>
// CHECK-NEXT: return %[[Q]], %[[K]], %[[NAMED]], %[[NAMED]], %[[BLOB]]
!t = tensor<2xf32>
func.func @kinds(%x: !t {keep.me}) -> (!t, !t, !t, !t, !t) {
  %q = arith.constant dense_resource<__elided__> : !t
  %k = "tosa.const"() <{values = dense_resource<__elided__> : !t}> : () -> !t
  %a = arith.constant dense_resource<named> : !t
  %b = arith.constant dense_resource<named> : !t
  %c = arith.constant dense_resource<blob> : !t
  return %q, %k, %a, %b, %c : !t, !t, !t, !t, !t
}
{-# dialect_resources: {builtin: {blob: "0x040000000000803F00000040"}} #-}

// -----

// Both calls share the callee's weight.
// CHECK-LABEL: func private @layer(
// CHECK-SAME: %[[W:.*]]: tensor<3xf32>)
// CHECK-NEXT: return %[[W]]
func.func private @layer() -> tensor<3xf32> {
  %w = arith.constant dense_resource<__elided__> : tensor<3xf32>
  return %w : tensor<3xf32>
}
// CHECK-LABEL: func @model(
// CHECK-SAME: %[[W:.*]]: tensor<3xf32>)
// CHECK-COUNT-2: call @layer(%[[W]])
func.func @model() -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = call @layer() : () -> tensor<3xf32>
  %1 = call @layer() : () -> tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// -----

// CHECK-LABEL: func @globals(
// CHECK-SAME: %[[W:.*]]: tensor<4xf32>)
// CHECK-NEXT: %[[C:.*]] = arith.constant dense<2.0
// CHECK-NEXT: return %[[C]], %[[W]]
ml_program.global private @given(dense<2.0> : tensor<4xf32>) : tensor<4xf32>
ml_program.global private @absent(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>
func.func @globals() -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = ml_program.global_load_const @given : tensor<4xf32>
  %1 = ml_program.global_load_const @absent : tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
