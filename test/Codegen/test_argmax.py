"""A search for an extremum gives, in any order, just what its combiner gives in order."""

import numpy as np
import pytest
from kernel_harness import run

# Each defines %value and %index from the held %v and %i, and the element %x at %n.
PICK = "%value = arith.select %wins, %x, %v : f32\n%index = arith.select %wins, %n, %i : i32"
COMBINERS = {
    "nan-ignored": (
        f"%wins = arith.cmpf ogt, %x, %v : f32\n{PICK}",
        lambda v, x: (x > v, x > v),
    ),
    "nan-wins": (
        f"""%above = arith.cmpf ugt, %x, %v : f32
            %open = arith.cmpf ord, %v, %v : f32
            %wins = arith.andi %above, %open : i1
            {PICK}""",
        lambda v, x: (~(x <= v) & (v == v),) * 2,
    ),
    "nan-stops": (
        """%value = arith.maximumf %x, %v : f32
           %wins = arith.cmpf ogt, %x, %v : f32
           %index = arith.select %wins, %n, %i : i32""",
        lambda v, x: (~(x <= v) & (v == v), x > v),
    ),
    "smallest": (
        """%value = arith.minimumf %v, %x : f32
           %wins = arith.cmpf ogt, %v, %x : f32
           %index = arith.select %wins, %n, %i : i32""",
        lambda v, x: (~(x >= v) & (v == v), x < v),
    ),
    # These two look alike, but must stay in order.
    "last-of-ties": (
        f"%wins = arith.cmpf oge, %x, %v : f32\n{PICK}",
        lambda v, x: (x >= v, x >= v),
    ),
    "nan-restarts": (
        f"%wins = arith.cmpf ugt, %x, %v : f32\n{PICK}",
        lambda v, x: (~(x <= v),) * 2,
    ),
}
IN_ORDER = ("last-of-ties", "nan-restarts")
ROWS = 24


def write_program(combiner, columns, start, after_gemm):
    tile, values, indices = (
        f"tensor<{ROWS}x{columns}xf32>",
        f"tensor<{ROWS}xf32>",
        f"tensor<{ROWS}xi32>",
    )
    left, right = f"tensor<{ROWS}x16xbf16>", f"tensor<16x{columns}xbf16>"
    product = f"%y = linalg.matmul ins(%a, %b : {left}, {right}) outs(%c : {tile}) -> {tile}"
    return f"""
    func.func @main(%a: {left}, %b: {right}, %c: {tile}) -> ({values}, {indices}) {{
      {product if after_gemm else ""}
      %v0 = arith.constant dense<{np.float32(start).view(np.uint32):#x}> : {values}
      %i0 = arith.constant dense<-1> : {indices}
      %found:2 = linalg.generic {{
          indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>,
                           affine_map<(m, n) -> (m)>],
          iterator_types = ["parallel", "reduction"]}}
          ins({"%y" if after_gemm else "%c"} : {tile}) outs(%v0, %i0 : {values}, {indices}) {{
      ^bb0(%x: f32, %v: f32, %i: i32):
        %column = linalg.index 1 : index
        %n = arith.index_cast %column : index to i32
        {combiner}
        linalg.yield %value, %index : f32, i32
      }} -> ({values}, {indices})
      return %found#0, %found#1 : {values}, {indices}
    }}"""


def draw(columns):
    """Ties everywhere, and rows with NaNs, infinities and nothing that beats the start."""
    random = np.random.default_rng(columns)
    data = random.integers(-60, 60, (ROWS, columns)).astype(np.float32)
    data[:8] += np.linspace(0, 1000, columns).round() * np.array([1, -1] * 4)[:, None]
    for row in range(12):
        data[row, random.integers(columns, size=1 + row % 3)] = np.nan
    data[12, 0] = data[13, -1] = data[14] = np.nan
    data[15], data[16], data[17], data[18] = -np.inf, np.inf, -3e38, 3e38
    data[19, 1::7], data[20, 2::5], data[21, -1], data[22, -1] = np.inf, -np.inf, 99, -99
    return data


@pytest.mark.parametrize(
    ("columns", "after_gemm", "flags"),
    [
        (77, False, ()),
        (20011, False, ()),
        (200, True, ("--arch=sm_90a",)),
        (5003, True, ("--arch=sm_90a",)),
        (5003, True, ("--arch=sm_80", "--config=tile_n=64,warps_n=2")),
    ],
)
@pytest.mark.parametrize("name", COMBINERS)
def test_it_matches_the_fold(name, columns, after_gemm, flags):
    text, compare = COMBINERS[name]
    start = np.inf if name == "smallest" else -1e38 if name == "nan-stops" else -np.inf
    data = draw(columns)
    values, indices = np.full(ROWS, start, np.float32), np.full(ROWS, -1)
    for column, x in enumerate(data.T):
        takes_value, takes_index = compare(values, x)
        values, indices = np.where(takes_value, x, values), np.where(takes_index, column, indices)

    zeros = [np.zeros(shape, "bfloat16") for shape in ((ROWS, 16), (16, columns))]
    program = write_program(text, columns, start, after_gemm)
    done = run(program, [*zeros, data], "--fusion=max", *flags)
    np.testing.assert_array_equal(done.results[0], values)
    np.testing.assert_array_equal(done.results[1], indices)
    if after_gemm:
        stored = done.launches[0]["simulated"]["global_stores"]["requested_bytes"]
        assert (stored >= data.nbytes) == (name in IN_ORDER)
