// RUN: gpufuse-opt %s --gpufuse-inline-calls | FileCheck %s --implicit-check-not=@inner --implicit-check-not=@outer

func.func private @inner(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  return %0 : f32
}
func.func private @outer(%x: f32) -> f32 {
  %0 = call @inner(%x) : (f32) -> f32
  %1 = call @inner(%0) : (f32) -> f32
  return %1 : f32
}
func.func private @external(f32) -> f32

// CHECK-LABEL: func @main(
// CHECK-NEXT: %[[A:.*]] = math.exp %arg0
// CHECK-NEXT: %[[B:.*]] = math.exp %[[A]]
// CHECK-NEXT: call @external(%[[B]])
func.func @main(%x: f32) -> f32 {
  %0 = call @outer(%x) : (f32) -> f32
  %1 = call @external(%0) : (f32) -> f32
  return %1 : f32
}

// CHECK-LABEL: func @recursive(
// CHECK-NEXT: call @recursive
func.func @recursive(%x: f32) -> f32 {
  %0 = call @recursive(%x) : (f32) -> f32
  return %0 : f32
}
