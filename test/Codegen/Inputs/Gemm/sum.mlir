// Three products of ragged depths and different layouts, into one accumulator.
func.func @main(%arg0: tensor<136x24xbf16>, %arg1: tensor<144x24xbf16>,
                %arg2: tensor<200x136xbf16>, %arg3: tensor<200x144xbf16>,
                %arg4: tensor<136x272xbf16>, %arg5: tensor<272x144xbf16>)
    -> tensor<136x144xbf16> {
  %y = gpufuse.kernel "sum" batch 1 rows 136
      ins(%t = %arg0 : tensor<136x24xbf16>, %b = %arg1 : tensor<144x24xbf16>,
          %u = %arg2 : tensor<200x136xbf16>, %v = %arg3 : tensor<200x144xbf16>,
          %x = %arg4 : tensor<136x272xbf16>, %w = %arg5 : tensor<272x144xbf16>)
      -> (tensor<136x144xbf16>) {
    gpufuse.lhs %t[m * 24 + k] depth 24 : tensor<136x24xbf16>
    gpufuse.section columns 144 {
      %0 = gpufuse.dot %b[n * 24 + k] : tensor<144x24xbf16>
      %1 = gpufuse.add_product %0 scale -0.75, %u[k * 136 + m], %v[k * 144 + n]
          depth 200 : tensor<200x136xbf16>, tensor<200x144xbf16>
      %2 = gpufuse.add_product %1, %x[m * 272 + k], %w[k * 144 + n]
          depth 272 : tensor<136x272xbf16>, tensor<272x144xbf16>
      %3 = arith.truncf %2 : f32 to bf16
      gpufuse.store %3 to 0[m * 144 + n] : bf16
    }
  }
  return %y : tensor<136x144xbf16>
}
