// Lines aligned to 2, 4 and 8 bytes, an operand that repeats one column, and a
// load whose offset does not separate into a row and a column part.
func.func @main(%arg0: tensor<83x139xf16>,
                %arg1: tensor<139x106xf16>,
                %arg2: tensor<105x140xf16>,
                %arg3: tensor<139x3xf16>,
                %arg4: tensor<2179xf16>)
    -> (tensor<83x105xf16>, tensor<83x21xf16>) {
  %y:2 = gpufuse.kernel "unaligned" batch 1 rows 83
      ins(%x = %arg0 : tensor<83x139xf16>,
          %u = %arg1 : tensor<139x106xf16>,
          %v = %arg2 : tensor<105x140xf16>,
          %c = %arg3 : tensor<139x3xf16>,
          %table = %arg4 : tensor<2179xf16>)
      -> (tensor<83x105xf16>, tensor<83x21xf16>) {
    gpufuse.lhs %x[m * 139 + k] depth 139 : tensor<83x139xf16>
    gpufuse.section columns 105 {
      %a = gpufuse.dot %u[k * 106 + n] : tensor<139x106xf16>
      %b = gpufuse.dot %v[n * 140 + k] : tensor<105x140xf16>
      %0 = gpufuse.load %table[(m * 105 + n) floordiv 4] : tensor<2179xf16>
      %1 = arith.extf %0 : f16 to f32
      %2 = arith.subf %a, %b : f32
      %3 = arith.addf %2, %1 : f32
      %4 = arith.truncf %3 : f32 to f16
      gpufuse.store %4 to 0[m * 105 + n] : f16
    }
    gpufuse.section columns 21 {
      %a = gpufuse.dot %c[k * 3 + 1] : tensor<139x3xf16>
      %0 = arith.truncf %a : f32 to f16
      gpufuse.store %0 to 1[m * 21 + n] : f16
    }
  }
  return %y#0, %y#1 : tensor<83x105xf16>, tensor<83x21xf16>
}
