// Each op is lowered, and its kernel agrees with the reference, which evaluates
// the op as it is written here.
// RUN: gpufuse-opt %s --gpufuse-import | FileCheck %s
// RUN: gpufuse run %s --device sim --check --entry placing
// RUN: gpufuse run %s --device sim --check --entry picking
// RUN: gpufuse run %s --device sim --check --entry making
// RUN: gpufuse run %s --device sim --check --entry composite
// RUN: gpufuse run %s --device sim --check --entry dynamic --dim s0=5

// CHECK-NOT: {{tensor\.(pad|concat|insert|gather|scatter|generate|from_elements|splat|bitcast|reshape)|linalg\.(softmax|pack|unpack)}}

!m = tensor<4x6xf32>

func.func @placing(%x: !m, %part: tensor<2x3xf32>, %scalar: f32)
    -> (tensor<7x8xf32>, tensor<4x18xf32>, !m, tensor<4x12xf32>, !m, !m) {
  %padded = tensor.pad %x low[1, 0] high[2, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %scalar : f32
  } : !m to tensor<7x8xf32>
  %negated = arith.negf %x : !m
  %joined = tensor.concat dim(1) %x, %negated, %x : (!m, !m, !m) -> tensor<4x18xf32>
  %strided = tensor.insert_slice %part into %x[1, 1] [2, 3] [2, 2] : tensor<2x3xf32> into !m
  %empty = tensor.empty() : tensor<4x12xf32>
  %left = tensor.insert_slice %negated into %empty[0, 0] [4, 6] [1, 1] : !m into tensor<4x12xf32>
  %both = tensor.insert_slice %x into %left[0, 6] [4, 6] [1, 1] : !m into tensor<4x12xf32>
  %c2 = arith.constant 2 : index
  %one = tensor.insert %scalar into %x[%c2, %c2] : !m
  %columns = arith.constant dense<[[5], [0]]> : tensor<2x1xi32>
  %updates = tensor.extract_slice %negated[0, 0] [2, 4] [1, 1] : !m to tensor<2x4xf32>
  %scattered = tensor.scatter %updates into %x[%columns] scatter_dims([1]) unique
      : (tensor<2x4xf32>, !m, tensor<2x1xi32>) -> !m
  return %padded, %joined, %strided, %both, %one, %scattered
      : tensor<7x8xf32>, tensor<4x18xf32>, !m, tensor<4x12xf32>, !m, !m
}

func.func @picking(%x: !m, %rows: tensor<5x1xi32>, %at: index)
    -> (tensor<5x6xf32>, tensor<5x4x1xf32>, tensor<3xf32>, tensor<3x8xf32>) {
  %dropped = tensor.gather %x[%rows] gather_dims([0]) : (!m, tensor<5x1xi32>) -> tensor<5x6xf32>
  %kept = tensor.gather %x[%rows] gather_dims([1]) : (!m, tensor<5x1xi32>) -> tensor<5x4x1xf32>
  %c1 = arith.constant 1 : index
  %start = arith.andi %at, %c1 : index
  %window = tensor.extract_slice %x[%start, %start] [1, 3] [1, 2] : !m to tensor<3xf32>
  %shape = arith.constant dense<[3, 8]> : tensor<2xi64>
  %reshaped = tensor.reshape %x(%shape) : (!m, tensor<2xi64>) -> tensor<3x8xf32>
  return %dropped, %kept, %window, %reshaped
      : tensor<5x6xf32>, tensor<5x4x1xf32>, tensor<3xf32>, tensor<3x8xf32>
}

func.func @making(%a: f32, %b: f32)
    -> (tensor<3x2xindex>, tensor<2x2xf32>, tensor<2x2xi32>, tensor<5xf32>) {
  %generated = tensor.generate {
  ^bb0(%i: index, %j: index):
    %0 = arith.subi %i, %j : index
    tensor.yield %0 : index
  } : tensor<3x2xindex>
  %listed = tensor.from_elements %a, %b, %b, %b : tensor<2x2xf32>
  %bits = tensor.bitcast %listed : tensor<2x2xf32> to tensor<2x2xi32>
  %splat = tensor.splat %a : tensor<5xf32>
  return %generated, %listed, %bits, %splat
      : tensor<3x2xindex>, tensor<2x2xf32>, tensor<2x2xi32>, tensor<5xf32>
}

func.func @composite(%x: !m, %scalar: f32) -> (!m, tensor<2x2x2x4xf32>, !m) {
  %empty = tensor.empty() : !m
  %softmax = linalg.softmax dimension(1) ins(%x : !m) outs(%empty : !m) -> !m
  %tiles = tensor.empty() : tensor<2x2x2x4xf32>
  %packed = linalg.pack %x padding_value(%scalar : f32) inner_dims_pos = [0, 1]
      inner_tiles = [2, 4] into %tiles : !m -> tensor<2x2x2x4xf32>
  %unpacked = linalg.unpack %packed inner_dims_pos = [0, 1] inner_tiles = [2, 4]
      into %empty : tensor<2x2x2x4xf32> -> !m
  return %softmax, %packed, %unpacked : !m, tensor<2x2x2x4xf32>, !m
}

func.func @dynamic(%x: tensor<?x6xf32>) -> (tensor<?x12xf32>, tensor<?x9xf32>) {
  %joined = tensor.concat dim(1) %x, %x : (tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x12xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 1] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<?x6xf32> to tensor<?x9xf32>
  return %joined, %padded : tensor<?x12xf32>, tensor<?x9xf32>
}
