// RMSNorm of the left operand: the prologue scales it and sums its squares.
// Padding past the depth would add to the second statistic.
func.func @main(%arg0: tensor<50x328xbf16>,
                %arg1: tensor<328xbf16>,
                %arg2: tensor<200x328xbf16>)
    -> (tensor<50x200xbf16>, tensor<50xf32>) {
  %y:2 = gpufuse.kernel "prologue" batch 1 rows 50
      ins(%x = %arg0 : tensor<50x328xbf16>,
          %gamma = %arg1 : tensor<328xbf16>,
          %w = %arg2 : tensor<200x328xbf16>)
      -> (tensor<50x200xbf16>, tensor<50xf32>) {
    %squares, %shifted = gpufuse.lhs %x[m * 328 + k] depth 328 : tensor<50x328xbf16> -> f32, f32 {
    ^bb0(%element: bf16):
      %0 = arith.extf %element : bf16 to f32
      %1 = gpufuse.load %gamma[k] : tensor<328xbf16>
      %2 = arith.extf %1 : bf16 to f32
      %3 = arith.mulf %0, %2 : f32
      %4 = arith.truncf %3 : f32 to bf16
      %5 = arith.mulf %0, %0 : f32
      %one = arith.constant 1.0 : f32
      %6 = arith.addf %0, %one : f32
      gpufuse.yield %4, %5, %6 : bf16, f32, f32
    }
    gpufuse.section columns 200 {
      %acc = gpufuse.dot %w[n * 328 + k] : tensor<200x328xbf16>
      %0 = math.rsqrt %squares : f32
      %1 = arith.mulf %acc, %0 : f32
      %2 = arith.truncf %1 : f32 to bf16
      gpufuse.store %2 to 0[m * 200 + n] : bf16
      gpufuse.store %shifted to 1[m] : f32
    }
  }
  return %y#0, %y#1 : tensor<50x200xbf16>, tensor<50xf32>
}
