// One Hopper kernel with tensor maps: relu(x @ w + b), for any number of rows.
#all = affine_map<(row, column) -> (row, column)>
#column = affine_map<(row, column) -> (column)>

func.func @dense(%x: tensor<?x1024xf16>, %w: tensor<1024x4096xf16>, %b: tensor<4096xf16>)
    -> tensor<?x4096xf16> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f16
  %rows = tensor.dim %x, %c0 : tensor<?x1024xf16>
  %empty = tensor.empty(%rows) : tensor<?x4096xf16>
  %init = linalg.fill ins(%zero : f16) outs(%empty : tensor<?x4096xf16>) -> tensor<?x4096xf16>
  %xw = linalg.matmul ins(%x, %w : tensor<?x1024xf16>, tensor<1024x4096xf16>)
      outs(%init : tensor<?x4096xf16>) -> tensor<?x4096xf16>
  %y = linalg.generic
      {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%xw, %b : tensor<?x4096xf16>, tensor<4096xf16>) outs(%empty : tensor<?x4096xf16>) {
  ^bb0(%product: f16, %bias: f16, %unused: f16):
    %sum = arith.addf %product, %bias : f16
    %relu = arith.maximumf %sum, %zero : f16
    linalg.yield %relu : f16
  } -> tensor<?x4096xf16>
  return %y : tensor<?x4096xf16>
}
