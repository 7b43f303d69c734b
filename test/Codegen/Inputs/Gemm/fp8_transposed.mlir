// 8-bit operands that are not contiguous in k, one of them at odd addresses.
func.func @main(%arg0: tensor<150x75xf8E5M2>,
                %arg1: tensor<150x144xf8E4M3FN>)
    -> (tensor<75x144xf32>) {
  %y = gpufuse.kernel "fp8_transposed" batch 1 rows 75
      ins(%x = %arg0 : tensor<150x75xf8E5M2>,
          %w = %arg1 : tensor<150x144xf8E4M3FN>)
      -> (tensor<75x144xf32>) {
    gpufuse.lhs %x[k * 75 + m] depth 150 : tensor<150x75xf8E5M2>
    gpufuse.section columns 144 {
      %acc = gpufuse.dot %w[k * 144 + n] : tensor<150x144xf8E4M3FN>
      gpufuse.store %acc to 0[m * 144 + n] : f32
    }
  }
  return %y : tensor<75x144xf32>
}
