// Three sections: a per-head norm and a rotation, a gate made of the halves of
// one weight, and a plain product of the other layout.
func.func @main(%arg0: tensor<139x200xbf16>,
                %arg1: tensor<160x200xbf16>,
                %arg2: tensor<32xbf16>,
                %arg3: tensor<139x32xbf16>,
                %arg4: tensor<272x200xbf16>,
                %arg5: tensor<200x72xbf16>)
    -> (tensor<139x160xbf16>, tensor<139x136xbf16>, tensor<139x72xbf16>) {
  %y:3 = gpufuse.kernel "sections" batch 1 rows 139
      ins(%x = %arg0 : tensor<139x200xbf16>,
          %q = %arg1 : tensor<160x200xbf16>,
          %gamma = %arg2 : tensor<32xbf16>,
          %sin = %arg3 : tensor<139x32xbf16>,
          %packed = %arg4 : tensor<272x200xbf16>,
          %v = %arg5 : tensor<200x72xbf16>)
      -> (tensor<139x160xbf16>, tensor<139x136xbf16>, tensor<139x72xbf16>) {
    gpufuse.lhs %x[m * 200 + k] depth 200 : tensor<139x200xbf16>
    gpufuse.section columns 160 {
      %acc = gpufuse.dot %q[n * 200 + k] : tensor<160x200xbf16>
      %0 = arith.mulf %acc, %acc : f32
      %1 = gpufuse.reduce sum %0 group 32 : f32
      %2 = math.rsqrt %1 : f32
      %3 = gpufuse.load %gamma[n mod 32] : tensor<32xbf16>
      %4 = arith.extf %3 : bf16 to f32
      %5 = arith.mulf %acc, %2 : f32
      %6 = arith.mulf %5, %4 : f32
      %7 = gpufuse.shuffle %6 [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : f32
      %8 = gpufuse.load %sin[m * 32 + n mod 32] : tensor<139x32xbf16>
      %9 = arith.extf %8 : bf16 to f32
      %10 = arith.mulf %7, %9 : f32
      %11 = arith.addf %6, %10 : f32
      %12 = arith.truncf %11 : f32 to bf16
      gpufuse.store %12 to 0[m * 160 + n] : bf16
    }
    gpufuse.section columns 136 {
      %gate = gpufuse.dot %packed[n * 200 + k] : tensor<272x200xbf16>
      %up = gpufuse.dot %packed[n * 200 + k + 27200] : tensor<272x200xbf16>
      %0 = math.tanh %gate : f32
      %1 = arith.mulf %0, %up : f32
      %2 = arith.truncf %1 : f32 to bf16
      gpufuse.store %2 to 1[m * 136 + n] : bf16
    }
    gpufuse.section columns 72 {
      %acc = gpufuse.dot %v[k * 72 + n] : tensor<200x72xbf16>
      %0 = arith.truncf %acc : f32 to bf16
      gpufuse.store %0 to 2[m * 72 + n] : bf16
    }
  }
  return %y#0, %y#1, %y#2 : tensor<139x160xbf16>, tensor<139x136xbf16>, tensor<139x72xbf16>
}
