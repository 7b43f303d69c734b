// Neither operand is contiguous in k. One result is split into heads, one is
// transposed, and a table repeats for each head.
func.func @main(%arg0: tensor<200x208xf16>,
                %arg1: tensor<200x288xf16>,
                %arg2: tensor<208x32xf16>)
    -> (tensor<2x9x104x32xf16>, tensor<9x208x32xf16>, tensor<288x208xf16>) {
  %y:3 = gpufuse.kernel "transposed" batch 1 rows 208
      ins(%x = %arg0 : tensor<200x208xf16>,
          %w = %arg1 : tensor<200x288xf16>,
          %table = %arg2 : tensor<208x32xf16>)
      -> (tensor<2x9x104x32xf16>, tensor<9x208x32xf16>, tensor<288x208xf16>) {
    gpufuse.lhs %x[k * 208 + m] depth 200 : tensor<200x208xf16>
    gpufuse.section columns 288 {
      %acc = gpufuse.dot %w[k * 288 + n] : tensor<200x288xf16>
      %0 = gpufuse.load %table[m * 32 + n mod 32] : tensor<208x32xf16>
      %1 = arith.extf %0 : f16 to f32
      %2 = arith.mulf %acc, %1 : f32
      %3 = arith.truncf %2 : f32 to f16
      gpufuse.store %3 to 0[(m floordiv 104) * 29952 + (n floordiv 32) * 3328 + (m mod 104) * 32 + n mod 32] : f16
      gpufuse.store %3 to 1[(n floordiv 32) * 6656 + m * 32 + n mod 32] : f16
      gpufuse.store %3 to 2[n * 208 + m] : f16
    }
  }
  return %y#0, %y#1, %y#2 : tensor<2x9x104x32xf16>, tensor<9x208x32xf16>, tensor<288x208xf16>
}
