#note = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:21:10", text = "on tensor cores">
#note1 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:23:10", text = "in the epilogue">
#note2 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:35:11", text = "in the epilogue">
#note3 = #gpufuse.note<fused = true, op = "linalg.generic (sum)", where = "llama_layer.mlir:44:11", text = "each tile leaves a partial, and the reader combines them">
#note4 = #gpufuse.note<fused = true, op = "linalg.generic (truncf, mulf)", where = "llama_layer.mlir:118:11", text = "in the epilogue">
#note5 = #gpufuse.note<fused = true, op = "linalg.generic (divf)", where = "llama_layer.mlir:67:11", text = "in the epilogue">
#note6 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:79:11", text = "in the epilogue">
#note7 = #gpufuse.note<fused = true, op = "linalg.generic (rsqrt)", where = "llama_layer.mlir:85:11", text = "in the epilogue">
#note8 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:131:11", text = "it shares the kernel's left operand">
#note9 = #gpufuse.note<fused = true, op = "linalg.generic (negf)", where = "llama_layer.mlir:429:10", text = "in the epilogue">
#note10 = #gpufuse.note<fused = true, op = "linalg.generic (exp)", where = "llama_layer.mlir:435:10", text = "in the epilogue">
#note11 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:447:10", text = "in the epilogue">
#note12 = #gpufuse.note<fused = true, op = "linalg.generic (divf)", where = "llama_layer.mlir:459:11", text = "in the epilogue">
#note13 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:465:11", text = "in the epilogue">
#note14 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:141:11", text = "it shares the kernel's left operand">
#note15 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:143:11", text = "in the epilogue">
#note16 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:156:11", text = "on tensor cores">
#note17 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:158:11", text = "in the epilogue">
#note18 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:170:11", text = "in the epilogue">
#note19 = #gpufuse.note<fused = true, op = "linalg.generic (sum)", where = "llama_layer.mlir:179:11", text = "each tile leaves a partial, and the reader combines them">
#note20 = #gpufuse.note<fused = true, op = "linalg.generic (truncf, mulf)", where = "llama_layer.mlir:253:11", text = "in the epilogue">
#note21 = #gpufuse.note<fused = true, op = "linalg.generic (divf)", where = "llama_layer.mlir:202:11", text = "in the epilogue">
#note22 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:214:11", text = "in the epilogue">
#note23 = #gpufuse.note<fused = true, op = "linalg.generic (rsqrt)", where = "llama_layer.mlir:220:11", text = "in the epilogue">
#note24 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:266:11", text = "it shares the kernel's left operand">
#note25 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:281:11", text = "in the epilogue">
#note26 = #gpufuse.note<fused = true, op = "linalg.generic (negf)", where = "llama_layer.mlir:287:12", text = "in the epilogue">
#note27 = #gpufuse.note<fused = true, op = "linalg.generic (cmpi, select)", where = "llama_layer.mlir:294:12", text = "in the epilogue">
#note28 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:326:12", text = "in the epilogue">
#note29 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:332:12", text = "in the epilogue">
#note30 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:345:12", text = "it shares the kernel's left operand">
#note31 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:360:12", text = "in the epilogue">
#note32 = #gpufuse.note<fused = true, op = "linalg.generic (negf)", where = "llama_layer.mlir:366:12", text = "in the epilogue">
#note33 = #gpufuse.note<fused = true, op = "linalg.generic (cmpi, select)", where = "llama_layer.mlir:373:12", text = "in the epilogue">
#note34 = #gpufuse.note<fused = true, op = "linalg.generic (mulf)", where = "llama_layer.mlir:405:12", text = "in the epilogue">
#note35 = #gpufuse.note<fused = true, op = "linalg.generic (addf)", where = "llama_layer.mlir:411:12", text = "in the epilogue">
#note36 = #gpufuse.note<fused = true, op = "linalg.matmul", where = "llama_layer.mlir:424:12", text = "it shares the kernel's left operand">
module @jit_llama attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<40x256xbf16>, %arg1: tensor<40x256xbf16>, %arg2: tensor<256x256xbf16>, %arg3: tensor<256xbf16>, %arg4: tensor<384x256xbf16>, %arg5: tensor<384x256xbf16>, %arg6: tensor<256x384xbf16>, %arg7: tensor<256xbf16>, %arg8: tensor<256x256xbf16>, %arg9: tensor<128x256xbf16>, %arg10: tensor<128x256xbf16>, %arg11: tensor<40x64xbf16>, %arg12: tensor<40x64xbf16>) -> (tensor<40x256xbf16> {jax.result_info = "result[0]"}, tensor<40x4x64xbf16> {jax.result_info = "result[1]"}, tensor<40x2x64xbf16> {jax.result_info = "result[2]"}, tensor<40x128xbf16> {jax.result_info = "result[3]"}) attributes {gpufuse.gpu = "h100"} {
    %0:3 = gpufuse.kernel "gemm_reduce" batch 1 rows 40 ins(%arg13 = %arg0 : tensor<40x256xbf16>, %arg14 = %arg2 : tensor<256x256xbf16>, %arg15 = %arg1 : tensor<40x256xbf16>, %arg16 = %arg3 : tensor<256xbf16>) -> (tensor<40x256xbf16>, tensor<1x40x256xbf16>, !gpufuse.partials<sum>) attributes {gpufuse.config = "schedule=cooperative,tile_m=16,tile_n=64,tile_k=64,stages=8,warps=4,swap=1,staged=1,prefetch=1,pdl=1", notes = [#note, #note1, #note2, #note3, #note4]} {
      gpufuse.lhs %arg13[m * 256 + k] depth 256 : tensor<40x256xbf16>
      gpufuse.section columns 256 {
        %4 = gpufuse.dot %arg14[n * 256 + k] : tensor<256x256xbf16>
        %5 = gpufuse.load %arg15[m * 256 + n] : tensor<40x256xbf16>
        %6 = arith.extf %5 : bf16 to f32
        %7 = arith.addf %6, %4 : f32
        %8 = arith.truncf %7 : f32 to bf16
        gpufuse.store %8 to 0[m * 256 + n] : bf16
        %9 = gpufuse.load %arg16[n] : tensor<256xbf16>
        %10 = arith.extf %9 : bf16 to f32
        %11 = arith.extf %8 : bf16 to f32
        %12 = arith.mulf %10, %11 : f32
        %13 = arith.truncf %12 : f32 to bf16
        gpufuse.store %13 to 1[m * 256 + n] : bf16
        %14 = arith.mulf %7, %7 : f32
        gpufuse.partial sum %14 over columns to 2
      }
    }
    %1 = gpufuse.kernel "gemm" batch 1 rows 40 ins(%arg13 = %0#1 : tensor<1x40x256xbf16>, %arg14 = %arg4 : tensor<384x256xbf16>, %arg15 = %0#2 : !gpufuse.partials<sum>, %arg16 = %arg5 : tensor<384x256xbf16>) -> (tensor<40x384xbf16>) attributes {gpufuse.config = "schedule=cooperative,tile_m=16,tile_n=64,tile_k=64,stages=8,warps=4,swap=1,staged=1,pdl=1", notes = [#note5, #note6, #note7, #note8, #note9, #note10, #note11, #note12, #note13, #note14, #note15]} {
      gpufuse.lhs %arg13[m * 256 + k] depth 256 : tensor<1x40x256xbf16>
      gpufuse.section columns 384 {
        %4 = gpufuse.dot %arg14[n * 256 + k] : tensor<384x256xbf16>
        %5 = gpufuse.combine %arg15[m] : !gpufuse.partials<sum> -> f32
        %cst = arith.constant 2.560000e+02 : f32
        %6 = arith.divf %5, %cst : f32
        %cst_0 = arith.constant 9.99999974E-6 : f32
        %7 = arith.addf %6, %cst_0 : f32
        %8 = math.rsqrt %7 : f32
        %9 = arith.mulf %4, %8 : f32
        %cst_1 = arith.constant 1.000000e+00 : f32
        %10 = arith.negf %9 : f32
        %11 = math.exp %10 : f32
        %12 = arith.addf %cst_1, %11 : f32
        %13 = arith.divf %cst_1, %12 : f32
        %14 = arith.mulf %9, %13 : f32
        %15 = gpufuse.dot %arg16[n * 256 + k] : tensor<384x256xbf16>
        %16 = arith.mulf %15, %8 : f32
        %17 = arith.mulf %14, %16 : f32
        %18 = arith.truncf %17 : f32 to bf16
        gpufuse.store %18 to 0[m * 384 + n] : bf16
      }
    }
    %2:3 = gpufuse.kernel "gemm_reduce" batch 1 rows 40 ins(%arg13 = %1 : tensor<40x384xbf16>, %arg14 = %arg6 : tensor<256x384xbf16>, %arg15 = %0#0 : tensor<40x256xbf16>, %arg16 = %arg7 : tensor<256xbf16>) -> (tensor<40x256xbf16>, tensor<1x40x256xbf16>, !gpufuse.partials<sum>) attributes {gpufuse.config = "schedule=cooperative,tile_m=16,tile_n=64,tile_k=64,stages=8,warps=4,swap=1,staged=1,prefetch=1,pdl=1", notes = [#note16, #note17, #note18, #note19, #note20]} {
      gpufuse.lhs %arg13[m * 384 + k] depth 384 : tensor<40x384xbf16>
      gpufuse.section columns 256 {
        %4 = gpufuse.dot %arg14[n * 384 + k] : tensor<256x384xbf16>
        %5 = gpufuse.load %arg15[m * 256 + n] : tensor<40x256xbf16>
        %6 = arith.extf %5 : bf16 to f32
        %7 = arith.addf %6, %4 : f32
        %8 = arith.truncf %7 : f32 to bf16
        gpufuse.store %8 to 0[m * 256 + n] : bf16
        %9 = gpufuse.load %arg16[n] : tensor<256xbf16>
        %10 = arith.extf %9 : bf16 to f32
        %11 = arith.extf %8 : bf16 to f32
        %12 = arith.mulf %10, %11 : f32
        %13 = arith.truncf %12 : f32 to bf16
        gpufuse.store %13 to 1[m * 256 + n] : bf16
        %14 = arith.mulf %7, %7 : f32
        gpufuse.partial sum %14 over columns to 2
      }
    }
    %3:3 = gpufuse.kernel "gemm" batch 1 rows 40 ins(%arg13 = %2#1 : tensor<1x40x256xbf16>, %arg14 = %arg8 : tensor<256x256xbf16>, %arg15 = %2#2 : !gpufuse.partials<sum>, %arg16 = %arg11 : tensor<40x64xbf16>, %arg17 = %arg12 : tensor<40x64xbf16>, %arg18 = %arg9 : tensor<128x256xbf16>, %arg19 = %arg10 : tensor<128x256xbf16>) -> (tensor<40x4x64xbf16>, tensor<40x2x64xbf16>, tensor<40x128xbf16>) attributes {gpufuse.config = "schedule=cooperative,tile_m=16,tile_n=64,tile_k=64,stages=8,warps=4,swap=1,staged=1,prefetch=1,pdl=1", notes = [#note21, #note22, #note23, #note24, #note25, #note26, #note27, #note28, #note29, #note30, #note31, #note32, #note33, #note34, #note35, #note36]} {
      gpufuse.lhs %arg13[m * 256 + k] depth 256 : tensor<1x40x256xbf16>
      gpufuse.section columns 256 {
        %4 = gpufuse.dot %arg14[n * 256 + k] : tensor<256x256xbf16>
        %5 = gpufuse.combine %arg15[m] : !gpufuse.partials<sum> -> f32
        %cst = arith.constant 2.560000e+02 : f32
        %6 = arith.divf %5, %cst : f32
        %cst_0 = arith.constant 9.99999974E-6 : f32
        %7 = arith.addf %6, %cst_0 : f32
        %8 = math.rsqrt %7 : f32
        %9 = arith.mulf %4, %8 : f32
        %10 = gpufuse.load %arg16[m * 64 + n mod 64] : tensor<40x64xbf16>
        %11 = arith.extf %10 : bf16 to f32
        %12 = arith.mulf %9, %11 : f32
        %13 = gpufuse.index [n mod 64]
        %c32 = arith.constant 32 : index
        %14 = arith.cmpi ult, %13, %c32 : index
        %15 = gpufuse.shuffle %9 [32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63] : f32
        %16 = arith.negf %15 : f32
        %17 = gpufuse.shuffle %9 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : f32
        %18 = arith.select %14, %16, %17 : f32
        %19 = gpufuse.load %arg17[m * 64 + n mod 64] : tensor<40x64xbf16>
        %20 = arith.extf %19 : bf16 to f32
        %21 = arith.mulf %18, %20 : f32
        %22 = arith.addf %12, %21 : f32
        %23 = arith.truncf %22 : f32 to bf16
        gpufuse.store %23 to 0[m * 256 + n] : bf16
      }
      gpufuse.section columns 128 {
        %4 = gpufuse.dot %arg18[n * 256 + k] : tensor<128x256xbf16>
        %5 = gpufuse.combine %arg15[m] : !gpufuse.partials<sum> -> f32
        %cst = arith.constant 2.560000e+02 : f32
        %6 = arith.divf %5, %cst : f32
        %cst_0 = arith.constant 9.99999974E-6 : f32
        %7 = arith.addf %6, %cst_0 : f32
        %8 = math.rsqrt %7 : f32
        %9 = arith.mulf %4, %8 : f32
        %10 = gpufuse.load %arg16[m * 64 + n mod 64] : tensor<40x64xbf16>
        %11 = arith.extf %10 : bf16 to f32
        %12 = arith.mulf %9, %11 : f32
        %13 = gpufuse.index [n mod 64]
        %c32 = arith.constant 32 : index
        %14 = arith.cmpi ult, %13, %c32 : index
        %15 = gpufuse.shuffle %9 [32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63] : f32
        %16 = arith.negf %15 : f32
        %17 = gpufuse.shuffle %9 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : f32
        %18 = arith.select %14, %16, %17 : f32
        %19 = gpufuse.load %arg17[m * 64 + n mod 64] : tensor<40x64xbf16>
        %20 = arith.extf %19 : bf16 to f32
        %21 = arith.mulf %18, %20 : f32
        %22 = arith.addf %12, %21 : f32
        %23 = arith.truncf %22 : f32 to bf16
        gpufuse.store %23 to 1[m * 128 + n] : bf16
      }
      gpufuse.section columns 128 {
        %4 = gpufuse.dot %arg19[n * 256 + k] : tensor<128x256xbf16>
        %5 = gpufuse.combine %arg15[m] : !gpufuse.partials<sum> -> f32
        %cst = arith.constant 2.560000e+02 : f32
        %6 = arith.divf %5, %cst : f32
        %cst_0 = arith.constant 9.99999974E-6 : f32
        %7 = arith.addf %6, %cst_0 : f32
        %8 = math.rsqrt %7 : f32
        %9 = arith.mulf %4, %8 : f32
        %10 = arith.truncf %9 : f32 to bf16
        gpufuse.store %10 to 2[m * 128 + n] : bf16
      }
    }
    return %2#0, %3#0, %3#1, %3#2 : tensor<40x256xbf16>, tensor<40x4x64xbf16>, tensor<40x2x64xbf16>, tensor<40x128xbf16>
  }
}

