// Groups and shuffles that cut across lanes, a result for each group, and a
// gather.
func.func @main(%arg0: tensor<77x136xbf16>,
                %arg1: tensor<120x136xbf16>,
                %arg2: tensor<64xf32>)
    -> (tensor<77x120xf32>, tensor<77x10xf32>, tensor<77x120xi1>) {
  %y:3 = gpufuse.kernel "groups" batch 1 rows 77
      ins(%x = %arg0 : tensor<77x136xbf16>,
          %w = %arg1 : tensor<120x136xbf16>,
          %table = %arg2 : tensor<64xf32>)
      -> (tensor<77x120xf32>, tensor<77x10xf32>, tensor<77x120xi1>) {
    gpufuse.lhs %x[m * 136 + k] depth 136 : tensor<77x136xbf16>
    gpufuse.section columns 120 {
      %acc = gpufuse.dot %w[n * 136 + k] : tensor<120x136xbf16>
      %0 = gpufuse.reduce sum %acc group 3 : f32
      %1 = gpufuse.reduce min %acc group 4 : f32
      %2 = gpufuse.reduce max %acc group 12 : f32
      gpufuse.store %2 to 1[m * 10 + n floordiv 12] : f32
      %3 = arith.addf %0, %1 : f32
      %4 = gpufuse.shuffle %3 [1, 0] : f32
      %5 = gpufuse.shuffle %acc [4, 4, 0, 5, 2, 1] : f32
      %6 = arith.subf %4, %5 : f32
      %7 = gpufuse.index [m + n * 5]
      %mask = arith.constant 63 : index
      %8 = arith.andi %7, %mask : index
      %9 = gpufuse.gather %table[%8] : tensor<64xf32>
      %10 = arith.addf %6, %9 : f32
      gpufuse.store %10 to 0[m * 120 + n] : f32
      %zero = arith.constant 0.0 : f32
      %11 = arith.cmpf ogt, %9, %zero : f32
      gpufuse.store %11 to 2[m * 120 + n] : i1
    }
  }
  return %y#0, %y#1, %y#2 : tensor<77x120xf32>, tensor<77x10xf32>, tensor<77x120xi1>
}
