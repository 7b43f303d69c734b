func.func @main(%a: tensor<256x4096xbf16>, %b: tensor<7168x4096xbf16>, %bias: tensor<7168xbf16>) -> (tensor<256x7168xbf16>) {
  %product_init = tensor.empty() : tensor<256x7168xf32>
  %product_0 = arith.constant 0.0 : f32
  %product_zeros = linalg.fill ins(%product_0 : f32) outs(%product_init : tensor<256x7168xf32>) -> tensor<256x7168xf32>
  %product = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%a, %b : tensor<256x4096xbf16>, tensor<7168x4096xbf16>) outs(%product_zeros : tensor<256x7168xf32>) {
  ^bb0(%narrow0: bf16, %narrow1: bf16, %old: f32):
    %x0 = arith.extf %narrow0 : bf16 to f32
    %x1 = arith.extf %narrow1 : bf16 to f32
    %term = arith.mulf %x0, %x1 : f32
    %sum = arith.addf %old, %term : f32
    linalg.yield %sum : f32
  } -> tensor<256x7168xf32>
  %wide_init = tensor.empty() : tensor<256x7168xf32>
  %wide = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>], iterator_types = ["parallel", "parallel"]} ins(%product, %bias : tensor<256x7168xf32>, tensor<7168xbf16>) outs(%wide_init : tensor<256x7168xf32>) {
  ^bb0(%x0: f32, %narrow1: bf16, %old: f32):
    %x1 = arith.extf %narrow1 : bf16 to f32
    %biased = arith.addf %x0, %x1 : f32
    linalg.yield %biased : f32
  } -> tensor<256x7168xf32>
  %out_init = tensor.empty() : tensor<256x7168xbf16>
  %out = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>], iterator_types = ["parallel", "parallel"]} ins(%wide : tensor<256x7168xf32>) outs(%out_init : tensor<256x7168xbf16>) {
  ^bb0(%x0: f32, %old: bf16):
    %rounded = arith.truncf %x0 : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<256x7168xbf16>
  return %out : tensor<256x7168xbf16>
}
