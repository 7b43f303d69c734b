// RUN: gpufuse-opt %s --gpufuse-import | FileCheck %s --implicit-check-not=linalg

// CHECK-LABEL: func @flatten(
// CHECK: %[[DIM:.*]] = tensor.dim %arg0
// CHECK: %[[BATCH:.*]] = arith.index_cast %[[DIM]]
// CHECK: %[[ROWS:.*]] = arith.muli %[[BATCH]], %c9_i32
// CHECK: %[[SIZE:.*]] = arith.index_cast %[[ROWS]]
// CHECK: tensor.expand_shape {{.*}} output_shape [%[[SIZE]], 4]
func.func @flatten(%x: tensor<?x9x4xf32>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %nine = arith.constant dense<9> : tensor<i32>
  %four = arith.constant dense<4> : tensor<1xi32>
  %dim = tensor.dim %x, %c0 : tensor<?x9x4xf32>
  %size = arith.index_cast %dim : index to i32
  %batch = tensor.from_elements %size : tensor<i32>
  %rows = arith.muli %batch, %nine : tensor<i32>
  %first = tensor.expand_shape %rows [] output_shape [1] : tensor<i32> into tensor<1xi32>
  %empty = tensor.empty() : tensor<2xi32>
  %shape = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<2xi32>) {
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %isFirst = arith.cmpi eq, %i, %c0 : index
    %element = scf.if %isFirst -> i32 {
      %0 = tensor.extract %first[%i] : tensor<1xi32>
      scf.yield %0 : i32
    } else {
      %0 = tensor.extract %four[%c0] : tensor<1xi32>
      scf.yield %0 : i32
    }
    linalg.yield %element : i32
  } -> tensor<2xi32>
  %y = tensor.reshape %x(%shape) : (tensor<?x9x4xf32>, tensor<2xi32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
