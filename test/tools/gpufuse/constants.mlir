// Each form of constant reaches the device with the right bytes.
// RUN: gpufuse run %s --device sim --arch sm_80 --check | FileCheck %s
// CHECK: result0: all 10 f32 elements match
// CHECK: result1: all 3 i64 elements match

#id = affine_map<(i) -> (i)>
func.func @main(%x: tensor<10xf32>) -> (tensor<10xf32>, tensor<3xi64>) {
  %mask = arith.constant dense<[true, false, false, true, true, false, true, false, false, true]>
      : tensor<10xi1>
  %blob = arith.constant dense_resource<blob> : tensor<10xf16>
  %integers = arith.constant dense<[-1, 5000000000, 3]> : tensor<3xi64>
  %y = linalg.generic {indexing_maps = [#id, #id, #id, #id], iterator_types = ["parallel"]}
      ins(%mask, %blob, %x : tensor<10xi1>, tensor<10xf16>, tensor<10xf32>)
      outs(%x : tensor<10xf32>) {
  ^bb0(%take: i1, %stored: f16, %given: f32, %unused: f32):
    %wide = arith.extf %stored : f16 to f32
    %chosen = arith.select %take, %wide, %given : f32
    linalg.yield %chosen : f32
  } -> tensor<10xf32>
  return %y, %integers : tensor<10xf32>, tensor<3xi64>
}

{-#
  dialect_resources: {
    builtin: {blob: "0x02000000003C004000420044004500460047004880480049"}
  }
#-}
