// relu(x w1 + bias) w2, for any number of rows. The bias is a constant.
#id = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
func.func @mlp(%x: tensor<?x256xf16>, %w1: tensor<256x8xf16>, %w2: tensor<8x256xf16>)
    -> tensor<?x256xf16> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f16
  %bias = arith.constant dense<[0.5, -0.5, 1.0, 0.0, 0.25, 2.0, -1.0, 0.75]> : tensor<8xf16>
  %rows = tensor.dim %x, %c0 : tensor<?x256xf16>
  %narrow = tensor.empty(%rows) : tensor<?x8xf16>
  %init1 = linalg.fill ins(%zero : f16) outs(%narrow : tensor<?x8xf16>) -> tensor<?x8xf16>
  %up = linalg.matmul ins(%x, %w1 : tensor<?x256xf16>, tensor<256x8xf16>)
      outs(%init1 : tensor<?x8xf16>) -> tensor<?x8xf16>
  %hidden = linalg.generic
      {indexing_maps = [#id, #column, #id], iterator_types = ["parallel", "parallel"]}
      ins(%up, %bias : tensor<?x8xf16>, tensor<8xf16>) outs(%narrow : tensor<?x8xf16>) {
  ^bb0(%value: f16, %shift: f16, %unused: f16):
    %sum = arith.addf %value, %shift : f16
    %relu = arith.maximumf %sum, %zero : f16
    linalg.yield %relu : f16
  } -> tensor<?x8xf16>
  %wide = tensor.empty(%rows) : tensor<?x256xf16>
  %init2 = linalg.fill ins(%zero : f16) outs(%wide : tensor<?x256xf16>) -> tensor<?x256xf16>
  %y = linalg.matmul ins(%hidden, %w2 : tensor<?x8xf16>, tensor<8x256xf16>)
      outs(%init2 : tensor<?x256xf16>) -> tensor<?x256xf16>
  return %y : tensor<?x256xf16>
}
