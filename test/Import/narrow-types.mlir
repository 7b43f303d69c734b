// RUN: gpufuse-opt %s --split-input-file --gpufuse-import --verify-diagnostics -o /dev/null

// expected-error @below {{argument 0 is 'tensor<4x7xf4E2M1FN>', but four-bit elements are packed in pairs, so its last extent must be static and even}}
func.func @odd_argument(%x: tensor<4x7xf4E2M1FN>) -> tensor<4x7xf32> {
  %0 = arith.extf %x : tensor<4x7xf4E2M1FN> to tensor<4x7xf32>
  return %0 : tensor<4x7xf32>
}

// -----

// expected-error @below {{result 0 is 'tensor<3xi4>', but four-bit elements are packed in pairs}}
func.func @odd_result(%x: tensor<3xi8>) -> tensor<3xi4> {
  %0 = arith.trunci %x : tensor<3xi8> to tensor<3xi4>
  return %0 : tensor<3xi4>
}

// -----

func.func @too_few_scales(%x: tensor<4x64xf4E2M1FN>, %s: tensor<4x2xf8E8M0FNU>) -> tensor<4x64xf32> {
  // expected-error @below {{must have the same shape}}
  %0 = arith.scaling_extf %x, %s : tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU> to tensor<4x64xf32>
  return %0 : tensor<4x64xf32>
}
