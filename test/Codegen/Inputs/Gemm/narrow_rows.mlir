// LayerNorm within a tile. Padding would raise the row maximum.
func.func @main(%arg0: tensor<301x136xf16>,
                %arg1: tensor<136x120xf16>,
                %arg2: tensor<301x120xf16>,
                %arg3: tensor<120xf16>)
    -> (tensor<301x120xf16>, tensor<301xf32>) {
  %y:2 = gpufuse.kernel "narrow_rows" batch 1 rows 301
      ins(%x = %arg0 : tensor<301x136xf16>,
          %w = %arg1 : tensor<136x120xf16>,
          %residual = %arg2 : tensor<301x120xf16>,
          %gamma = %arg3 : tensor<120xf16>)
      -> (tensor<301x120xf16>, tensor<301xf32>) {
    gpufuse.lhs %x[m * 136 + k] depth 136 : tensor<301x136xf16>
    gpufuse.section columns 120 {
      %acc = gpufuse.dot %w[k * 120 + n] : tensor<136x120xf16>
      %0 = gpufuse.load %residual[m * 120 + n] : tensor<301x120xf16>
      %1 = arith.extf %0 : f16 to f32
      %h = arith.addf %acc, %1 : f32
      %sum = gpufuse.reduce sum %h : f32
      %width = arith.constant 120.0 : f32
      %mean = arith.divf %sum, %width : f32
      %centred = arith.subf %h, %mean : f32
      %2 = arith.mulf %centred, %centred : f32
      %3 = gpufuse.reduce sum %2 : f32
      %4 = arith.divf %3, %width : f32
      %5 = math.rsqrt %4 : f32
      %6 = gpufuse.load %gamma[n] : tensor<120xf16>
      %7 = arith.extf %6 : f16 to f32
      %8 = arith.mulf %centred, %5 : f32
      %9 = arith.mulf %8, %7 : f32
      %10 = arith.truncf %9 : f32 to f16
      gpufuse.store %10 to 0[m * 120 + n] : f16
      %11 = arith.negf %2 : f32
      %nearest = gpufuse.reduce max %11 : f32
      gpufuse.store %nearest to 1[m] : f32
    }
  }
  return %y#0, %y#1 : tensor<301x120xf16>, tensor<301xf32>
}
