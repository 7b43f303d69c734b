// relu(x @ w + bias)
#all = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
func.func @linear(%x: tensor<100x64xf16>, %w: tensor<64x72xf16>,
                  %bias: tensor<72xf16>) -> tensor<100x72xf16> {
  %zero = arith.constant 0.0 : f16
  %empty = tensor.empty() : tensor<100x72xf16>
  %init = linalg.fill ins(%zero : f16) outs(%empty : tensor<100x72xf16>) -> tensor<100x72xf16>
  %product = linalg.matmul ins(%x, %w : tensor<100x64xf16>, tensor<64x72xf16>)
                           outs(%init : tensor<100x72xf16>) -> tensor<100x72xf16>
  %y = linalg.generic {indexing_maps = [#all, #column, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<100x72xf16>, tensor<72xf16>)
      outs(%empty : tensor<100x72xf16>) {
  ^bb0(%p: f16, %b: f16, %out: f16):
    %sum = arith.addf %p, %b : f16
    %relu = arith.maximumf %sum, %zero : f16
    linalg.yield %relu : f16
  } -> tensor<100x72xf16>
  return %y : tensor<100x72xf16>
}
