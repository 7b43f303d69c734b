// A depth at which 8-bit products overrun the precision of the tensor cores.
func.func @main(%arg0: tensor<16x20480xf8E4M3FN>,
                %arg1: tensor<16x20480xf8E4M3FN>)
    -> (tensor<16x16xf32>) {
  %y = gpufuse.kernel "fp8_long" batch 1 rows 16
      ins(%x = %arg0 : tensor<16x20480xf8E4M3FN>,
          %w = %arg1 : tensor<16x20480xf8E4M3FN>)
      -> (tensor<16x16xf32>) {
    gpufuse.lhs %x[m * 20480 + k] depth 20480 : tensor<16x20480xf8E4M3FN>
    gpufuse.section columns 16 {
      %acc = gpufuse.dot %w[n * 20480 + k] : tensor<16x20480xf8E4M3FN>
      gpufuse.store %acc to 0[m * 16 + n] : f32
    }
  }
  return %y : tensor<16x16xf32>
}
