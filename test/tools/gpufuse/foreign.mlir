// RUN: gpufuse explain %s --arch sm_90a | FileCheck %s
// RUN: rm -f %t.gpf && not gpufuse compile %s -o %t.gpf 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: test ! -e %t.gpf

func.func private @attention(tensor<8xf32>) -> tensor<8xf32>

// CHECK:      kernel 0
// CHECK:      kernel 1
// CHECK:      left alone
// CHECK-NEXT:   func.call at {{.*}}foreign.mlir:[[#@LINE+6]]:12
// CHECK:      plan         2 launches
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %before = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  // REFUSED: foreign.mlir:[[#@LINE+2]]:12: error: {{.*}}attention
  // REFUSED-NEXT: %mixed = call
  %mixed = call @attention(%before) : (tensor<8xf32>) -> tensor<8xf32>
  %after = linalg.abs ins(%mixed : tensor<8xf32>) outs(%mixed : tensor<8xf32>) -> tensor<8xf32>
  return %after : tensor<8xf32>
}
