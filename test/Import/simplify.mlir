// RUN: gpufuse-opt %s --gpufuse-simplify | FileCheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CHECK-LABEL: func @floats_stay(
// CHECK: arith.mulf
// CHECK: arith.truncf
// CHECK: arith.extf
func.func @floats_stay(%x: f32) -> f32 {
  %one = arith.constant 1.0 : f32
  %0 = arith.mulf %x, %one : f32
  %1 = arith.truncf %0 : f32 to f16
  %2 = arith.extf %1 fastmath<fast> : f16 to f32
  return %2 : f32
}

// The argmax, the assertion and the wrapping of scalars all go.
// CHECK-LABEL: func @maximum(
// CHECK-NEXT: linalg.generic {{.*}} outs(%arg1 : tensor<2xf32>)
// CHECK-NEXT: ^bb0(%[[IN:.*]]: f32, %[[BEST:.*]]: f32):
// CHECK-NEXT: %[[MAX:.*]] = arith.maximumf %[[IN]], %[[BEST]]
// CHECK-NEXT: linalg.yield %[[MAX]] : f32
func.func @maximum(%x: tensor<2x3xf32>, %low: tensor<2xf32>, %none: tensor<2xindex>) -> tensor<2xf32> {
  %y:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x3xf32>) outs(%low, %none : tensor<2xf32>, tensor<2xindex>) {
  ^bb0(%in: f32, %best: f32, %at: index):
    %wrapped = tensor.from_elements %in : tensor<f32>
    %value = tensor.extract %wrapped[] : tensor<f32>
    %j = linalg.index 1 : index
    %wins = arith.cmpf ogt, %value, %best : f32
    cf.assert %wins, "dropped"
    %0 = arith.maximumf %value, %best : f32
    %1 = arith.select %wins, %j, %at : index
    linalg.yield %0, %1 : f32, index
  } -> (tensor<2xf32>, tensor<2xindex>)
  return %y#0 : tensor<2xf32>
}

// An argmax needs the maximum, though nothing else uses that.
// CHECK-LABEL: func @argmax(
// CHECK-NEXT: :2 = linalg.generic
func.func @argmax(%x: tensor<2x3xf32>, %low: tensor<2xf32>, %none: tensor<2xindex>) -> tensor<2xindex> {
  %y:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x3xf32>) outs(%low, %none : tensor<2xf32>, tensor<2xindex>) {
  ^bb0(%in: f32, %best: f32, %at: index):
    %j = linalg.index 1 : index
    %wins = arith.cmpf ogt, %in, %best : f32
    %0 = arith.maximumf %in, %best : f32
    %1 = arith.select %wins, %j, %at : index
    linalg.yield %0, %1 : f32, index
  } -> (tensor<2xf32>, tensor<2xindex>)
  return %y#1 : tensor<2xindex>
}

// A size is never negative or enormous, but it may well be 1.
// CHECK-LABEL: func @sizes(
// CHECK: %[[DIM:.*]] = tensor.dim
// CHECK: %[[SIZE:.*]] = arith.index_cast %[[DIM]]
// CHECK: %[[IS_ONE:.*]] = arith.cmpi eq, %[[SIZE]]
// CHECK: return %[[SIZE]], %[[IS_ONE]]
func.func @sizes(%x: tensor<?xf32>) -> (i64, i1) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %end = arith.constant 9223372036854775807 : i64
  %dim = tensor.dim %x, %c0 : tensor<?xf32>
  %size = arith.index_cast %dim : index to i64
  %negative = arith.cmpi slt, %size, %zero : i64
  %0 = arith.select %negative, %one, %size : i64
  %1 = arith.minsi %end, %0 : i64
  %2 = arith.maxsi %1, %zero : i64
  %3 = arith.cmpi eq, %2, %one : i64
  return %2, %3 : i64, i1
}
