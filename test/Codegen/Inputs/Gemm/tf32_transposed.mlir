// f32 operands that are not contiguous in k, which ldmatrix cannot transpose.
func.func @main(%arg0: tensor<70x100xf32>,
                %arg1: tensor<70x132xf32>)
    -> (tensor<100x132xf32>) {
  %y = gpufuse.kernel "tf32_transposed" batch 1 rows 100
      ins(%x = %arg0 : tensor<70x100xf32>,
          %w = %arg1 : tensor<70x132xf32>)
      -> (tensor<100x132xf32>) attributes {tf32} {
    gpufuse.lhs %x[k * 100 + m] depth 70 : tensor<70x100xf32>
    gpufuse.section columns 132 {
      %acc = gpufuse.dot %w[k * 132 + n] : tensor<70x132xf32>
      gpufuse.store %acc to 0[m * 132 + n] : f32
    }
  }
  return %y : tensor<100x132xf32>
}
