// One TF32 product, which wgmma can take.
func.func @main(%arg0: tensor<150x100xf32>,
                %arg1: tensor<90x100xf32>)
    -> (tensor<150x90xf32>) {
  %y = gpufuse.kernel "tf32" batch 1 rows 150
      ins(%x = %arg0 : tensor<150x100xf32>,
          %w = %arg1 : tensor<90x100xf32>)
      -> (tensor<150x90xf32>) attributes {tf32} {
    gpufuse.lhs %x[m * 100 + k] depth 100 : tensor<150x100xf32>
    gpufuse.section columns 90 {
      %acc = gpufuse.dot %w[n * 100 + k] : tensor<90x100xf32>
      gpufuse.store %acc to 0[m * 90 + n] : f32
    }
  }
  return %y : tensor<150x90xf32>
}
