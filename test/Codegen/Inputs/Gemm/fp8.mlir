// Mixed 8-bit operands with row and column scales, and an 8-bit result.
func.func @main(%arg0: tensor<150x400xf8E4M3FN>,
                %arg1: tensor<208x400xf8E5M2>,
                %arg2: tensor<150xf32>,
                %arg3: tensor<208xf32>)
    -> (tensor<150x208xbf16>, tensor<150x208xf8E4M3FN>) {
  %y:2 = gpufuse.kernel "fp8" batch 1 rows 150
      ins(%x = %arg0 : tensor<150x400xf8E4M3FN>,
          %w = %arg1 : tensor<208x400xf8E5M2>,
          %row = %arg2 : tensor<150xf32>,
          %column = %arg3 : tensor<208xf32>)
      -> (tensor<150x208xbf16>, tensor<150x208xf8E4M3FN>) {
    gpufuse.lhs %x[m * 400 + k] depth 400 : tensor<150x400xf8E4M3FN>
    gpufuse.section columns 208 {
      %acc = gpufuse.dot %w[n * 400 + k] : tensor<208x400xf8E5M2>
      %0 = gpufuse.load %row[m] : tensor<150xf32>
      %1 = gpufuse.load %column[n] : tensor<208xf32>
      %2 = arith.mulf %acc, %0 : f32
      %3 = arith.mulf %2, %1 : f32
      %4 = arith.truncf %3 : f32 to bf16
      gpufuse.store %4 to 0[m * 208 + n] : bf16
      %5 = arith.truncf %acc : f32 to f8E4M3FN
      gpufuse.store %5 to 1[m * 208 + n] : f8E4M3FN
    }
  }
  return %y#0, %y#1 : tensor<150x208xbf16>, tensor<150x208xf8E4M3FN>
}
