// Three TF32 products, on operands of both layouts.
func.func @main(%arg0: tensor<70x100xf32>,
                %arg1: tensor<100x90xf32>,
                %arg2: tensor<90x100xf32>)
    -> (tensor<70x90xf32>) {
  %y = gpufuse.kernel "f32" batch 1 rows 70
      ins(%x = %arg0 : tensor<70x100xf32>,
          %u = %arg1 : tensor<100x90xf32>,
          %v = %arg2 : tensor<90x100xf32>)
      -> (tensor<70x90xf32>) {
    gpufuse.lhs %x[m * 100 + k] depth 100 : tensor<70x100xf32>
    gpufuse.section columns 90 {
      %a = gpufuse.dot %u[k * 90 + n] : tensor<100x90xf32>
      %b = gpufuse.dot %v[n * 100 + k] : tensor<90x100xf32>
      %0 = arith.subf %a, %b : f32
      gpufuse.store %0 to 0[m * 90 + n] : f32
    }
  }
  return %y : tensor<70x90xf32>
}
