// Partials of each span and kind, and a second GEMM that combines them.
func.func @main(%arg0: tensor<2x139x136xbf16>, %arg1: tensor<200x136xbf16>)
    -> (tensor<2x139x200xf32>, tensor<2x139xf32>, tensor<2x139xf32>) {
  %p:5 = gpufuse.kernel "writer" batch 2 rows 139
      ins(%x = %arg0 : tensor<2x139x136xbf16>,
          %w = %arg1 : tensor<200x136xbf16>)
      -> (!gpufuse.partials<sum>, !gpufuse.partials<expsum>, !gpufuse.partials<moments>, !gpufuse.partials<max>, !gpufuse.partials<sum>) {
    gpufuse.lhs %x[b * 18904 + m * 136 + k] depth 136 : tensor<2x139x136xbf16>
    gpufuse.section columns 200 {
      %acc = gpufuse.dot %w[n * 136 + k] : tensor<200x136xbf16>
      %offset = arith.constant 30.0 : f32
      %0 = arith.subf %acc, %offset : f32
      gpufuse.partial sum %0 over columns to 0
      gpufuse.partial expsum %0 over columns to 1
      gpufuse.partial moments %0 over columns to 2
      gpufuse.partial max %0 over rows to 3
      gpufuse.partial sum %0 over all to 4
    }
  }
  %y:3 = gpufuse.kernel "reader" batch 2 rows 139
      ins(%x = %arg0 : tensor<2x139x136xbf16>,
          %w = %arg1 : tensor<200x136xbf16>,
          %sums = %p#0 : !gpufuse.partials<sum>,
          %exps = %p#1 : !gpufuse.partials<expsum>,
          %moments = %p#2 : !gpufuse.partials<moments>,
          %maxima = %p#3 : !gpufuse.partials<max>,
          %total = %p#4 : !gpufuse.partials<sum>)
      -> (tensor<2x139x200xf32>, tensor<2x139xf32>, tensor<2x139xf32>) {
    gpufuse.lhs %x[b * 18904 + m * 136 + k] depth 136 : tensor<2x139x136xbf16>
    gpufuse.section columns 200 {
      %acc = gpufuse.dot %w[n * 136 + k] : tensor<200x136xbf16>
      %sum = gpufuse.combine %sums[b * 139 + m] : !gpufuse.partials<sum> -> f32
      %shift, %rest = gpufuse.combine %exps[b * 139 + m] : !gpufuse.partials<expsum> -> f32, f32
      %mean, %squares = gpufuse.combine %moments[b * 139 + m] : !gpufuse.partials<moments> -> f32, f32
      %max = gpufuse.combine %maxima[b * 200 + n] : !gpufuse.partials<max> -> f32
      %all = gpufuse.combine %total[0] : !gpufuse.partials<sum> -> f32
      %0 = arith.divf %sum, %all : f32
      %1 = arith.subf %acc, %max : f32
      %2 = arith.mulf %0, %1 : f32
      gpufuse.store %2 to 0[b * 27800 + m * 200 + n] : f32
      %3 = math.log %rest : f32
      %4 = arith.addf %3, %shift : f32
      gpufuse.store %4 to 1[b * 139 + m] : f32
      %5 = arith.divf %squares, %mean : f32
      gpufuse.store %5 to 2[b * 139 + m] : f32
    }
  }
  return %y#0, %y#1, %y#2 : tensor<2x139x200xf32>, tensor<2x139xf32>, tensor<2x139xf32>
}
