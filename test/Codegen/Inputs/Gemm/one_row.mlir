// Axes of extent 1. With one row nothing aligns the end of a result, and TMA
// would write past it.
func.func @main(%arg0: tensor<1x200xbf16>,
                %arg1: tensor<105x200xbf16>,
                %arg2: tensor<105xbf16>,
                %arg3: tensor<200xbf16>)
    -> (tensor<1x105xbf16>, tensor<1x1xbf16>) {
  %y:2 = gpufuse.kernel "one_row" batch 1 rows 1
      ins(%x = %arg0 : tensor<1x200xbf16>,
          %u = %arg1 : tensor<105x200xbf16>,
          %bias = %arg2 : tensor<105xbf16>,
          %v = %arg3 : tensor<200xbf16>)
      -> (tensor<1x105xbf16>, tensor<1x1xbf16>) {
    gpufuse.lhs %x[k] depth 200 : tensor<1x200xbf16>
    gpufuse.section columns 105 {
      %acc = gpufuse.dot %u[n * 200 + k] : tensor<105x200xbf16>
      %0 = gpufuse.load %bias[n] : tensor<105xbf16>
      %1 = arith.extf %0 : bf16 to f32
      %2 = arith.addf %acc, %1 : f32
      %3 = arith.truncf %2 : f32 to bf16
      gpufuse.store %3 to 0[n] : bf16
    }
    gpufuse.section columns 1 {
      %acc = gpufuse.dot %v[k] : tensor<200xbf16>
      %0 = arith.truncf %acc : f32 to bf16
      gpufuse.store %0 to 1[0] : bf16
    }
  }
  return %y#0, %y#1 : tensor<1x105xbf16>, tensor<1x1xbf16>
}
