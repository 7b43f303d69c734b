"""Fits the polynomials of lib/Codegen/device/FastMath.cuh and prints their errors."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

erf: Callable[[Array], Array] = np.vectorize(math.erf)
erfc: Callable[[Array], Array] = np.vectorize(math.erfc)


def fit(name: str, x: Array, y: Array, weight: Array, degree: int) -> None:
    """Minimises the largest of weight * |p(x) - y|, by Lawson's iteration."""
    basis = np.vander(x, degree + 1) * weight[:, None]
    target = y * weight
    emphasis = np.ones_like(x)
    for _ in range(500):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        error = np.abs(basis @ coefficients - target)
        emphasis *= error / (emphasis @ error)
    literals = ", ".join(f"{np.float32(c)!s}f" for c in coefficients)
    print(f"{name}: error 2^{math.log2(error.max()):.1f}\n  {literals}")


def main() -> None:
    # erfc(t) = exp2(t p(t)). The error is relative, down to a floor of 2^-24.
    t = np.linspace(1e-3, 4.5, 2000)
    for bits, degree in ((12, 4), (17, 7)):
        weight = t * math.log(2) * np.minimum(1, erfc(t) * 2.0 ** (24 - bits))
        fit(f"oneMinusErf, {bits} bits", t, np.log2(erfc(t)) / t, weight, degree)

    # erfc(t) = s exp2(p(s) - t^2 log2(e)), where s = 1 / (1 + t / 2).
    t = np.linspace(0, 10, 2000)
    s = 1 / (1 + t / 2)
    exponent = np.log2(erfc(t) / s) + t * t / math.log(2)
    fit("erfc", s, exponent, np.full_like(t, math.log(2)), 7)

    # erf(t) = tanh(t p(t^2)).
    t = np.linspace(1e-3, 3.5, 2000)
    fit("coarseErf", t * t, np.arctanh(erf(t)) / t, t * (1 - erf(t) ** 2) / erf(t), 1)


if __name__ == "__main__":
    main()
