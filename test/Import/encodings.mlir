// RUN: gpufuse-opt %s --emit-bytecode -o %t.bytecode
// RUN: sed 's/$/\r/' %s > %t.crlf
// RUN: printf '\357\273\277' | cat - %t.crlf > %t.bom
// RUN: iconv -f UTF-8 -t UTF-16 %t.crlf > %t.utf16
// RUN: gpufuse explain %s --json | FileCheck %s
// RUN: gpufuse explain %t.bytecode --json | FileCheck %s
// RUN: gpufuse explain %t.bom --json | FileCheck %s
// RUN: gpufuse explain %t.utf16 --json | FileCheck %s
// RUN: cat %t.crlf | gpufuse explain - --json | FileCheck %s
// RUN: cat %t.bytecode | gpufuse explain - --json | FileCheck %s

// CHECK: "contractions": 1
// CHECK-NOT: "contractions"
module {
  module @nested {
    func.func @forward(%x: tensor<8x8xf16>) -> tensor<8x8xf16> {
      %0 = linalg.matmul_transpose_b ins(%x, %x : tensor<8x8xf16>, tensor<8x8xf16>)
          outs(%x : tensor<8x8xf16>) -> tensor<8x8xf16>
      return %0 : tensor<8x8xf16>
    }
  }
}
