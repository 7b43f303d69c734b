// relu(x @ w + b), for any number of rows.
#all = affine_map<(row, column) -> (row, column)>
#column = affine_map<(row, column) -> (column)>

func.func @dense(%x: tensor<?x64xf32>, %w: tensor<64x32xf32>, %b: tensor<32xf32>)
    -> tensor<?x32xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x64xf32>
  %empty = tensor.empty(%rows) : tensor<?x32xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
  %xw = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x32xf32>)
      outs(%init : tensor<?x32xf32>) -> tensor<?x32xf32>
  %y = linalg.generic
      {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%xw, %b : tensor<?x32xf32>, tensor<32xf32>) outs(%empty : tensor<?x32xf32>) {
  ^bb0(%product: f32, %bias: f32, %unused: f32):
    %sum = arith.addf %product, %bias : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}
