// An argmax, after a GEMM whose operands are worth copying.
func.func @main(%x: tensor<4096x4095xbf16>, %w: tensor<4095x4095xbf16>) -> tensor<4096xi32> {
  %zeros = arith.constant dense<0.0> : tensor<4096x4095xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<4096xf32>
  %first = arith.constant dense<0> : tensor<4096xi32>
  %y = linalg.matmul ins(%x, %w : tensor<4096x4095xbf16>, tensor<4095x4095xbf16>)
      outs(%zeros : tensor<4096x4095xf32>) -> tensor<4096x4095xf32>
  %found:2 = linalg.generic {
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>,
                       affine_map<(m, n) -> (m)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%y : tensor<4096x4095xf32>) outs(%lowest, %first : tensor<4096xf32>, tensor<4096xi32>) {
  ^bb0(%element: f32, %largest: f32, %place: i32):
    %column = linalg.index 1 : index
    %n = arith.index_cast %column : index to i32
    %value = arith.maximumf %element, %largest : f32
    %wins = arith.cmpf ogt, %element, %largest : f32
    %index = arith.select %wins, %n, %place : i32
    linalg.yield %value, %index : f32, i32
  } -> (tensor<4096xf32>, tensor<4096xi32>)
  return %found#1 : tensor<4096xi32>
}
