#map = affine_map<(d0, d1, d2, d3) -> (400)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d1 * 400 + d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d2 * 400 + d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d1)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d2)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d1 * 136 + d2)>
#map6 = affine_map<(d0, d1, d2, d3) -> (136)>
#map7 = affine_map<(d0, d1, d2, d3) -> (1)>
#map8 = affine_map<(d0, d1, d2, d3) -> (72)>
#note = #gpufuse.note<fused = true, op = "linalg.matmul", where = "fp8_scaled.mlir:19:10", text = "on tensor cores">
#note1 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:31:11", text = "in the epilogue">
#note2 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:47:11", text = "in the epilogue">
#note3 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "fp8_scaled.mlir:69:11", text = "in the epilogue">
#note4 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:75:11", text = "in the epilogue">
#note5 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:81:11", text = "in the epilogue">
#note6 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:93:11", text = "in the epilogue">
#note7 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "fp8_scaled.mlir:99:11", text = "in the epilogue">
#note8 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:111:11", text = "in the epilogue">
#note9 = #gpufuse.note<fused = true, op = "linalg.generic (tanh)", where = "fp8_scaled.mlir:117:11", text = "in the epilogue">
#note10 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "fp8_scaled.mlir:129:11", text = "in the epilogue">
#note11 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:141:11", text = "in the epilogue">
#note12 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "fp8_scaled.mlir:147:11", text = "in the epilogue">
#note13 = #gpufuse.note<fused = true, op = "linalg.generic (truncf)", where = "fp8_scaled.mlir:153:11", text = "in the epilogue">
"builtin.module"() <{sym_name = "jit_fp8"}> ({
  "func.func"() <{function_type = (tensor<72x400xf8E4M3FN>, tensor<136x400xf8E4M3FN>, tensor<72xf32>, tensor<136xf32>, tensor<136xbf16>) -> tensor<72x136xbf16>, res_attrs = [{jax.result_info = "result"}], sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%arg0: tensor<72x400xf8E4M3FN>, %arg1: tensor<136x400xf8E4M3FN>, %arg2: tensor<72xf32>, %arg3: tensor<136xf32>, %arg4: tensor<136xbf16>):
    %0 = "gpufuse.kernel"(%arg0, %arg1, %arg2, %arg3, %arg4) <{batch_map = #map7, label = "gemm", notes = [#note, #note1, #note2, #note3, #note4, #note5, #note6, #note7, #note8, #note9, #note10, #note11, #note12, #note13], numerics = 0 : i32, operandSegmentSizes = array<i32: 0, 5>, rows_map = #map8}> ({
    ^bb0(%arg5: tensor<72x400xf8E4M3FN>, %arg6: tensor<136x400xf8E4M3FN>, %arg7: tensor<72xf32>, %arg8: tensor<136xf32>, %arg9: tensor<136xbf16>):
      "gpufuse.lhs"(%arg5) <{depth_map = #map, offset_map = #map1}> ({
      }) : (tensor<72x400xf8E4M3FN>) -> ()
      "gpufuse.section"() <{columns_map = #map6}> ({
        %1 = "gpufuse.dot"(%arg6) <{offset_map = #map2}> : (tensor<136x400xf8E4M3FN>) -> f32
        %2 = "gpufuse.load"(%arg7) <{offset_map = #map3}> : (tensor<72xf32>) -> f32
        %3 = "arith.mulf"(%1, %2) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %4 = "gpufuse.load"(%arg8) <{offset_map = #map4}> : (tensor<136xf32>) -> f32
        %5 = "arith.mulf"(%3, %4) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %6 = "gpufuse.load"(%arg9) <{offset_map = #map4}> : (tensor<136xbf16>) -> bf16
        %7 = "arith.extf"(%6) : (bf16) -> f32
        %8 = "arith.addf"(%5, %7) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %9 = "arith.constant"() <{value = 5.000000e-01 : f32}> : () -> f32
        %10 = "arith.constant"() <{value = 1.000000e+00 : f32}> : () -> f32
        %11 = "arith.constant"() <{value = 0.797884583 : f32}> : () -> f32
        %12 = "arith.constant"() <{value = 4.471500e-02 : f32}> : () -> f32
        %13 = "arith.mulf"(%8, %8) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %14 = "arith.mulf"(%13, %8) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %15 = "arith.mulf"(%12, %14) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %16 = "arith.addf"(%8, %15) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %17 = "arith.mulf"(%11, %16) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %18 = "math.tanh"(%17) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
        %19 = "arith.addf"(%10, %18) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %20 = "arith.mulf"(%9, %19) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %21 = "arith.mulf"(%8, %20) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %22 = "arith.truncf"(%21) : (f32) -> bf16
        "gpufuse.store"(%22) <{offset_map = #map5, output = 0 : i64}> : (bf16) -> ()
      }) : () -> ()
    }) {gpufuse.config = "schedule=cooperative,tile_m=64,tile_n=16,tile_k=128,stages=8,warps=4,staged=1,pdl=1"} : (tensor<72x400xf8E4M3FN>, tensor<136x400xf8E4M3FN>, tensor<72xf32>, tensor<136xf32>, tensor<136xbf16>) -> tensor<72x136xbf16>
    "func.return"(%0) : (tensor<72x136xbf16>) -> ()
  }) {gpufuse.gpu = "h100"} : () -> ()
}) {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} : () -> ()

