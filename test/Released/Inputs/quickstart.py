"""Compiles a dense layer once, and calls it on NumPy arrays of two sizes."""

import numpy as np

import gpufuse

dense = gpufuse.compile("""
func.func @dense(%x: tensor<?x64xf16>, %w: tensor<64x32xf16>, %y: tensor<?x32xf16>)
    -> tensor<?x32xf16> {
  %sum = linalg.matmul ins(%x, %w : tensor<?x64xf16>, tensor<64x32xf16>)
      outs(%y : tensor<?x32xf16>) -> tensor<?x32xf16>
  %tanh = math.tanh %sum : tensor<?x32xf16>
  return %tanh : tensor<?x32xf16>
}""")

rng = np.random.default_rng(0)
w = rng.normal(0, 0.1, (64, 32)).astype(np.float16)
for rows in (3, 200):
    x, y = (rng.normal(size=(rows, n)).astype(np.float16) for n in (64, 32))
    np.testing.assert_allclose(dense(x, w, y), np.tanh(x @ w + y), atol=3e-3)
print(dense)
