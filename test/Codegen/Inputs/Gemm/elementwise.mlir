// An operand of each variance, a mask, and a narrow and a wide result.
func.func @main(%arg0: tensor<2x277x264xbf16>,
                %arg1: tensor<296x264xbf16>,
                %arg2: tensor<296xbf16>,
                %arg3: tensor<2x277xf32>,
                %arg4: tensor<2x277x296xbf16>,
                %arg5: tensor<f32>)
    -> (tensor<2x277x296xbf16>, tensor<2x277x296xf32>) {
  %y:2 = gpufuse.kernel "elementwise" batch 2 rows 277
      ins(%x = %arg0 : tensor<2x277x264xbf16>,
          %w = %arg1 : tensor<296x264xbf16>,
          %bias = %arg2 : tensor<296xbf16>,
          %scale = %arg3 : tensor<2x277xf32>,
          %residual = %arg4 : tensor<2x277x296xbf16>,
          %gain = %arg5 : tensor<f32>)
      -> (tensor<2x277x296xbf16>, tensor<2x277x296xf32>) {
    gpufuse.lhs %x[b * 73128 + m * 264 + k] depth 264 : tensor<2x277x264xbf16>
    gpufuse.section columns 296 {
      %acc = gpufuse.dot %w[n * 264 + k] : tensor<296x264xbf16>
      %0 = gpufuse.load %bias[n] : tensor<296xbf16>
      %1 = arith.extf %0 : bf16 to f32
      %2 = gpufuse.load %scale[b * 277 + m] : tensor<2x277xf32>
      %3 = gpufuse.load %residual[b * 81992 + m * 296 + n] : tensor<2x277x296xbf16>
      %4 = arith.extf %3 : bf16 to f32
      %5 = gpufuse.load %gain[0] : tensor<f32>
      %6 = arith.mulf %acc, %2 : f32
      %7 = arith.addf %6, %1 : f32
      %8 = arith.addf %7, %4 : f32
      %9 = arith.truncf %8 : f32 to bf16
      gpufuse.store %9 to 0[b * 81992 + m * 296 + n] : bf16
      %distance = gpufuse.index [m - n]
      %zero = arith.constant 0 : index
      %below = arith.cmpi sge, %distance, %zero : index
      %10 = arith.select %below, %acc, %5 : f32
      gpufuse.store %10 to 1[b * 81992 + m * 296 + n] : f32
    }
  }
  return %y#0, %y#1 : tensor<2x277x296xbf16>, tensor<2x277x296xf32>
}
