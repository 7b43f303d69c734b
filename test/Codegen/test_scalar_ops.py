"""Each arith and math op on each element type, against NumPy and Python's integers."""

import itertools
import math
import operator

import numpy as np
import pytest
from kernel_harness import Elementwise, numpy_type

NARROW_FLOATS = ["f16", "bf16", "f8E4M3FN", "f8E5M2"]
INTEGERS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(actual, expected, what):
    """The same values and signs of zero. Any NaN stands for any other."""
    actual, expected = actual.astype(np.float64), np.asarray(expected).astype(np.float64)
    np.testing.assert_array_equal(actual, expected, what)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]), what)


def every_value(element, length):
    dtype = np.dtype(numpy_type(element))
    return np.arange(length).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_narrow_floats_widen_and_round(arch):
    # Every bf16, with lower bits on and around the ties of every narrow type.
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    lower = np.array([0, 1, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    floats = (upper[:, None] | lower).ravel().view(np.float32)
    kernel, expected = Elementwise(len(floats)), []
    x = kernel.load(floats)
    for element in NARROW_FLOATS:
        kernel.store(kernel.define(f"arith.truncf {x} : f32 to {element}"), element)
        narrow = every_value(element, len(floats))
        kernel.store(kernel.define(f"arith.extf {kernel.load(narrow)} : {element} to f32"), "f32")
        expected += [floats.astype(numpy_type(element)), narrow]
    for i, actual in enumerate(kernel.run("--arch", arch)):
        assert_same(actual, expected[i], NARROW_FLOATS[i // 2])


def test_rounding_modes_and_no_double_rounding():
    step, tiny = 2.0**-10, 2.0**-24
    x = np.array(
        [1 + step / 2, 1 + step / 2 + 2.0**-40, -1 - step / 4, 7e4, -tiny / 4, 2, np.inf, 0]
    )
    expected = {
        "to_nearest_even": [1, 1 + step, -1, np.inf, -0.0, 2, np.inf, 0],
        "to_nearest_away": [1 + step, 1 + step, -1, np.inf, -0.0, 2, np.inf, 0],
        "toward_zero": [1, 1, -1, 65504, -0.0, 2, np.inf, 0],
        "upward": [1 + step, 1 + step, -1, np.inf, -0.0, 2, np.inf, 0],
        "downward": [1, 1, -1 - step, 65504, -tiny, 2, np.inf, 0],
    }
    kernel = Elementwise(len(x))
    value = kernel.load(x)
    for mode in expected:
        kernel.store(kernel.define(f"arith.truncf {value} {mode} : f64 to f16"), "f16")
    for (mode, values), actual in zip(expected.items(), kernel.run(), strict=True):
        assert_same(actual, values, mode)


def test_strict_kernels_round_each_product():
    # Fused, x * y - 1 would be -2^-26.
    kernel = Elementwise(2)
    x, y = (kernel.load(np.float32([1 + sign * 2.0**-13] * 2)) for sign in (1, -1))
    product = kernel.define(f"arith.mulf {x}, {y} : f32")
    addend = kernel.load(np.float32([-1, -1]))
    kernel.store(kernel.define(f"arith.addf {product}, {addend} : f32"), "f32")
    assert not kernel.run(attributes="attributes {numerics = 1 : i32}")[0].any()


def ordered_by_sign(pick):
    """`pick` is min or max, which must also tell -0 from +0."""

    def function(x, y):
        if math.isnan(x) or math.isnan(y):
            return math.nan
        return pick(x, y, key=lambda v: (v, math.copysign(1, v)))

    return np.vectorize(function)


EXACT_FLOAT_OPS = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": ordered_by_sign(max),
    "arith.minimumf": ordered_by_sign(min),
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": np.frompyfunc(lambda x: np.copysign(np.floor(abs(x) + 0.5), x), 1, 1),
    "math.sqrt": np.sqrt,
}
CLOSE_FLOAT_OPS = {
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.powf": np.power,
    "math.atan2": np.arctan2,
    "math.rsqrt": np.frompyfunc(lambda x: 1 / np.sqrt(np.float64(x)), 1, 1),
    **{f"math.{name}": np.frompyfunc(getattr(math, name), 1, 1) for name in ("erf", "erfc")},
    **{f"math.a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"math.a{name}h": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
    **{f"math.{name}": getattr(np, name) for name in ("sin", "cos", "tan", "cbrt")},
    **{f"math.{name}": getattr(np, name) for name in ("sinh", "cosh", "tanh")},
    **{f"math.{name}": getattr(np, name) for name in ("exp", "exp2", "expm1")},
    **{f"math.{name}": getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
def test_float_ops(element):
    special = [0.0, -0.0, 0.25, -0.5, 1, 2.5, -3, 7, 40, np.inf, -np.inf, np.nan]
    x, y = np.array(list(itertools.product(special, special))).T
    dtype = numpy_type(element)
    kernel, cases = Elementwise(len(x)), []
    operands = [kernel.load(x.astype(dtype)), kernel.load(y.astype(dtype))]

    def add(text, expected, result=element):
        kernel.store(kernel.define(f"{text} : {element}"), result)
        cases.append((text, np.asarray(expected, np.float64).astype(numpy_type(result))))

    for name, function in (EXACT_FLOAT_OPS | CLOSE_FLOAT_OPS).items():
        count = getattr(function, "nin", 2)
        add(f"{name} {', '.join(operands[:count])}", function(*(x, y)[:count]))
    both, unordered = ", ".join(operands), np.isnan(x) | np.isnan(y)
    for name, compare in COMPARISONS.items():
        add(f"arith.cmpf o{name}, {both}", compare(x, y) & ~unordered, "i1")
        add(f"arith.cmpf u{name}, {both}", compare(x, y) | unordered, "i1")
    add(f"arith.cmpf ord, {both}", ~unordered, "i1")
    add(f"arith.cmpf uno, {both}", unordered, "i1")
    for name in ("isnan", "isinf", "isfinite"):
        add(f"math.{name} {operands[0]}", getattr(np, name)(x), "i1")
    add(f"math.isnormal {operands[0]}", np.isfinite(x) & (x != 0), "i1")
    add(f"math.fma {both}, {operands[0]}", x * y + x)

    for (text, expected), actual in zip(cases, kernel.run(), strict=True):
        if text.split()[0] in CLOSE_FLOAT_OPS:
            np.testing.assert_allclose(actual, expected, 6 * np.finfo(dtype).eps, err_msg=text)
        else:
            assert_same(actual, expected, text)


def chop(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_ops(bits):
    """Functions of the signed and the unsigned reading of two operands. None is undefined."""
    lowest = -(1 << (bits - 1))

    def signed(function):
        return lambda a, b, _, __: None if b == 0 or (a, b) == (lowest, -1) else function(a, b)

    def unsigned(function):
        return lambda _, __, u, v: function(u, v) if v else None

    return {
        "arith.addi": lambda a, b, u, v: a + b,
        "arith.subi": lambda a, b, u, v: a - b,
        "arith.muli": lambda a, b, u, v: a * b,
        "arith.andi": lambda a, b, u, v: a & b,
        "arith.ori": lambda a, b, u, v: a | b,
        "arith.xori": lambda a, b, u, v: a ^ b,
        "arith.divsi": signed(chop),
        "arith.remsi": signed(lambda a, b: a - b * chop(a, b)),
        "arith.floordivsi": signed(operator.floordiv),
        "arith.ceildivsi": signed(lambda a, b: -(-a // b)),
        "arith.divui": unsigned(operator.floordiv),
        "arith.remui": unsigned(operator.mod),
        "arith.ceildivui": unsigned(lambda u, v: -(-u // v)),
        "arith.shli": lambda a, b, u, v: u << v if v < bits else None,
        "arith.shrsi": lambda a, b, u, v: a >> v if v < bits else None,
        "arith.shrui": lambda a, b, u, v: u >> v if v < bits else None,
        "arith.maxsi": lambda a, b, u, v: max(a, b),
        "arith.minsi": lambda a, b, u, v: min(a, b),
        "arith.maxui": lambda a, b, u, v: max(u, v),
        "arith.minui": lambda a, b, u, v: min(u, v),
        "math.ipowi": lambda a, b, u, v: pow(a, b, 1 << bits) if b >= 0 else None,
    }


@pytest.mark.parametrize("element", INTEGERS)
def test_integer_ops(element):
    bits = INTEGERS[element]
    half = 1 << (bits - 1)
    values = sorted(
        {(v + half) % (2 * half) - half for v in (0, 1, -1, 3, -7, 100, half, half - 1)}
    )
    pairs = [(a, b, a % (2 * half), b % (2 * half)) for a in values for b in values]
    kernel, cases = Elementwise(len(pairs)), []
    x, y = (
        kernel.load(np.array(own).astype(numpy_type(element)))
        for own in list(zip(*pairs, strict=True))[:2]
    )

    def add(text, function, result=element):
        kernel.store(kernel.define(text), result)
        cases.append((text, function, result))

    for name, function in integer_ops(bits).items():
        add(f"{name} {x}, {y} : {element}", function)
    for name, compare in COMPARISONS.items():
        for prefix, first in (("", 0),) if name in ("eq", "ne") else (("s", 0), ("u", 2)):
            test = f"arith.cmpi {prefix}{name}, {x}, {y} : {element}"
            add(test, lambda *p, c=compare, i=first: c(p[i], p[i + 1]), "i1")
    add(f"math.absi {x} : {element}", lambda a, b, u, v: abs(a))
    add(f"math.ctpop {x} : {element}", lambda a, b, u, v: u.bit_count())
    add(f"math.ctlz {x} : {element}", lambda a, b, u, v: bits - u.bit_length())
    add(f"math.cttz {x} : {element}", lambda a, b, u, v: (u & -u).bit_length() - 1 if u else bits)
    add(f"arith.sitofp {x} : {element} to f64", lambda a, b, u, v: float(a), "f64")
    add(f"arith.uitofp {x} : {element} to f64", lambda a, b, u, v: float(u), "f64")
    if bits < 64:
        add(f"arith.extsi {x} : {element} to i64", lambda a, b, u, v: a, "i64")
        add(f"arith.extui {x} : {element} to i64", lambda a, b, u, v: u, "i64")
    if bits > 1:
        add(f"arith.trunci {x} : {element} to i1", lambda a, b, u, v: a, "i1")
    for name, first in (("mulsi", 0), ("mului", 2)):
        kernel.lines.append(f"%{name}:2 = arith.{name}_extended {x}, {y} : {element}")
        kernel.store(f"%{name}#1", element)
        cases.append((name, lambda *p, i=first: p[i] * p[i + 1] >> bits, element))

    for (text, function, result), actual in zip(cases, kernel.run(), strict=True):
        for pair, got in zip(pairs, actual.tolist(), strict=True):
            expected = function(*pair)
            if result == "f64":
                assert got == expected, (text, pair)
            elif expected is not None:
                assert (got - expected) % (1 << INTEGERS[result]) == 0, (text, pair)
