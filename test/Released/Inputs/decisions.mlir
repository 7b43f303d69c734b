// One of each decision that Inputs/cache.json does not show.

!x = tensor<32x64xbf16>
!w = tensor<64x64xbf16>
!wide = tensor<32x64xf32>
!row = tensor<32xf32>

func.func private @normalise(%x: !x) -> !x {
  %wide = arith.extf %x : !x to !wide
  %squares = arith.mulf %wide, %wide : !wide
  %zero = arith.constant dense<0.0> : !row
  %sum = linalg.reduce { arith.addf } ins(%squares : !wide) outs(%zero : !row) dimensions = [1]
  %scale = math.rsqrt %sum : !row
  %scales = linalg.broadcast ins(%scale : !row) outs(%wide : !wide) dimensions = [1]
  %normed = arith.mulf %wide, %scales : !wide
  %y = arith.truncf %normed : !wide to !x
  return %y : !x
}

func.func private @project(%x: !x, %w: !w) -> !x {
  %zero = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zero : !x) -> !x
  return %y : !x
}

func.func @main(%x: !x, %z: !x, %a: !w, %b: !w, %c: !w, %d: !w) -> (!x, !x, !x) {
  %n = call @normalise(%x) : (!x) -> !x
  %p = call @project(%n, %a) : (!x, !w) -> !x
  %o = call @normalise(%p) : (!x) -> !x
  %q = call @project(%o, %a) : (!x, !w) -> !x
  %first = arith.addf %q, %o : !x

  %m = call @normalise(%z) : (!x) -> !x
  %r = call @project(%m, %a) : (!x, !w) -> !x
  %second = arith.addf %r, %m : !x

  %0 = call @project(%second, %a) : (!x, !w) -> !x
  %1 = call @project(%second, %b) : (!x, !w) -> !x
  %2 = call @project(%second, %c) : (!x, !w) -> !x
  %3 = call @project(%second, %d) : (!x, !w) -> !x
  %4 = arith.maximumf %0, %1 : !x
  %5 = arith.maximumf %4, %2 : !x
  %third = arith.maximumf %5, %3 : !x
  return %first, %second, %third : !x, !x, !x
}
