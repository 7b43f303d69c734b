// Batch, rows, columns and depth are all known only at run time.
func.func @main(
    %arg0: tensor<?x?x?x8xf16> {gpufuse.shape = affine_map<()[s0, s1, s2, s3] -> (s0, s1, s3, 8)>},
    %arg1: tensor<?x8x?x8xf16> {gpufuse.shape = affine_map<()[s0, s1, s2, s3] -> (s2, 8, s3, 8)>},
    %arg2: tensor<?x8xf16> {gpufuse.shape = affine_map<()[s0, s1, s2, s3] -> (s2, 8)>})
    -> (tensor<?x?x?x8xf16> {gpufuse.shape = affine_map<()[s0, s1, s2, s3] -> (s0, s1, s2, 8)>}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %s0 = tensor.dim %arg0, %c0 : tensor<?x?x?x8xf16>
  %s1 = tensor.dim %arg0, %c1 : tensor<?x?x?x8xf16>
  %s2 = tensor.dim %arg1, %c0 : tensor<?x8x?x8xf16>
  %s3 = tensor.dim %arg0, %c2 : tensor<?x?x?x8xf16>
  %y = gpufuse.kernel "dynamic" batch s0 rows s1 sizes(%s0, %s1, %s2, %s3)
      ins(%x = %arg0 : tensor<?x?x?x8xf16>,
          %w = %arg1 : tensor<?x8x?x8xf16>,
          %bias = %arg2 : tensor<?x8xf16>)
      -> (tensor<?x?x?x8xf16>) {
    gpufuse.lhs %x[b * s1 * s3 * 8 + m * s3 * 8 + k] depth s3 * 8 : tensor<?x?x?x8xf16>
    gpufuse.section columns s2 * 8 {
      %acc = gpufuse.dot %w[n * s3 * 8 + k] : tensor<?x8x?x8xf16>
      %0 = gpufuse.load %bias[n] : tensor<?x8xf16>
      %1 = arith.extf %0 : f16 to f32
      %2 = arith.addf %acc, %1 : f32
      %3 = arith.truncf %2 : f32 to f16
      gpufuse.store %3 to 0[b * s1 * s2 * 8 + m * s2 * 8 + n] : f16
    }
  }
  return %y : tensor<?x?x?x8xf16>
}
