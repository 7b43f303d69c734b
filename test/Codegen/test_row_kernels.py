"""Kernels with no GEMM: right answers under many layouts, and how they use memory."""

import numpy as np
import pytest
from kernel_harness import run


def function(arguments, results, rows, columns, body, batch=1):
    """One kernel. A `?` in a type is the symbol s0, which the first argument has."""

    def signature(tensor):
        if "?" not in tensor:
            return f"tensor<{tensor}>"
        shape = ", ".join(tensor.replace("?", "s0").split("x")[:-1])
        return f"tensor<{tensor}> {{gpufuse.shape = affine_map<()[s0] -> ({shape})>}}"

    prelude = sizes = ""
    if "?" in arguments[0]:
        prelude = f"""%axis = arith.constant {arguments[0].split("x").index("?")} : index
                      %size = tensor.dim %arg0, %axis : tensor<{arguments[0]}>"""
        sizes = "sizes(%size)"
    parameters = ", ".join(f"%arg{i}: {signature(t)}" for i, t in enumerate(arguments))
    operands = ", ".join(f"%in{i} = %arg{i} : tensor<{t}>" for i, t in enumerate(arguments))
    types = ", ".join(f"tensor<{t}>" for t in results)
    names = ", ".join(f"%out{i}" for i in range(len(results)))
    return f"""
        func.func @main({parameters}) -> ({", ".join(map(signature, results))}) {{
          {prelude}
          {names} = gpufuse.kernel "test" batch {batch} rows {rows} {sizes} ins({operands})
              -> ({types}) {{
            gpufuse.section columns {columns} {{ {body} }}
          }}
          return {names} : {types}
        }}"""


def copy(count, element, rows, columns, source, batch=1, read=None):
    """Reads at the offset `source` and writes in order."""
    return function(
        [f"{read or count}x{element}"],
        [f"{count}x{element}"],
        rows,
        columns,
        f"""%x = gpufuse.load %in0[{source}] : tensor<{read or count}x{element}>
            gpufuse.store %x to 0[b * {rows * columns} + m * {columns} + n] : {element}""",
        batch,
    )


def softmax(rows, columns, offset=None, shape=None):
    """Also returns each row's maximum."""
    shape = shape or f"{rows}x{columns}".replace("s0", "?")
    offset = offset or f"m * {columns} + n"
    body = f"""
        %narrow = gpufuse.load %in0[{offset}] : tensor<{shape}xf16>
        %x = arith.extf %narrow : f16 to f32
        %max = gpufuse.reduce max %x : f32
        %shifted = arith.subf %x, %max : f32
        %power = math.exp %shifted : f32
        %sum = gpufuse.reduce sum %power : f32
        %y = arith.divf %power, %sum : f32
        %rounded = arith.truncf %y : f32 to f16
        gpufuse.store %rounded to 0[{offset}] : f16
        gpufuse.store %max to 1[m] : f32"""
    results = [f"{shape}xf16", f"{rows}xf32".replace("s0", "?")]
    return function([f"{shape}xf16"], results, rows, columns, body)


def reduction(kind, element, rows, columns, offset):
    tensor = f"{rows * columns}x{element}"
    body = f"""
        %x = gpufuse.load %in0[{offset}] : tensor<{tensor}>
        %y = gpufuse.reduce {kind} %x : {element}
        gpufuse.store %y to 0[m] : {element}"""
    return function([tensor], [f"{rows}x{element}"], rows, columns, body)


def layout(knobs):
    return ["--config", f"schedule=rows,{knobs}"] if knobs else []


def traffic(program, *flags):
    """Checks the results, and returns what the simulator counted."""
    (launch,) = run(program, None, *flags).launches
    return launch["simulated"]


@pytest.mark.parametrize(
    ("element", "rows", "columns"),
    [("f16", 256, 192), ("f32", 132, 68), ("i8", 128, 256), ("bf16", 255, 193)],
)
def test_transposes_are_coalesced_on_both_sides(element, rows, columns):
    counts = traffic(copy(rows * columns, element, rows, columns, f"n * {rows} + m"))
    # A run that starts anywhere wastes part of a sector at each end.
    least = 0.6 if rows % 8 else 1
    assert counts["global_loads"]["sector_efficiency"] >= least
    assert counts["global_stores"]["sector_efficiency"] >= least
    assert counts["shared_bank_conflicts"] == 0


def test_an_odd_width_still_moves_in_16_byte_vectors():
    counts = traffic(copy(200 * 71, "f16", 200, 71, "m * 71 + n"))
    assert counts["instructions"]["global_memory"] <= 2 * (200 * 71 * 2 // 512 + 2)


@pytest.mark.parametrize(
    "source",
    [
        "m * 120 + b * 24 + n",
        "b * 168 + n * 7 + m",
        "n * 35 + m * 5 + b",
        "b * 336 + m * 48 + n * 2 + 1",
        "839 - b * 168 - m * 24 - n",
        "(m * 24 + n) floordiv 5 + b",
    ],
)
def test_index_maps(source):
    run(copy(5 * 7 * 24, "f16", 7, 24, source, batch=5, read=1680))


@pytest.mark.parametrize(("rows", "columns"), [(70, 8), (9, 768), (3, 8192), (5, 1001)])
def test_a_row_that_fits_is_read_once(rows, columns):
    counts = traffic(softmax(rows, columns))
    assert counts["global_loads"]["requested_bytes"] == 2 * rows * columns


@pytest.mark.parametrize(
    "knobs",
    [
        "tile_m=32,tile_n=1,warps=1",
        "tile_m=256,tile_n=4,warps=2",
        "tile_m=4,tile_n=64,warps=2",
        "tile_m=2,tile_n=1024,warps=32",
        "tile_m=2,tile_n=64,warps=4,split_k=3",
        "tile_m=8,tile_n=512,warps=4,split_k=2",
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_forced_layouts(knobs, transposed):
    program = softmax(24, 333, "n * 24 + m", "333x24") if transposed else softmax(21, 328)
    run(program, None, "--arch", "sm_80", *layout(knobs))


@pytest.mark.parametrize("columns", [0, 1, 64, 65, 1000])
def test_a_dynamic_width_takes_one_kernel(columns):
    x = np.random.default_rng(0).uniform(-9, -1, (5, columns)).astype(np.float16)
    y, largest = run(softmax(5, "s0"), [x], *layout("tile_m=1,tile_n=64,warps=2")).results
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), 1e-3, 2.0**-24)
    np.testing.assert_array_equal(largest, x.max(1, initial=-np.inf))


def test_column_sums_use_every_byte_that_they_fetch():
    counts = traffic(reduction("sum", "f32", 192, 500, "n * 192 + m"), *layout("split_k=1"))
    assert counts["global_loads"]["sector_efficiency"] == 1
    assert counts["global_loads"]["requested_bytes"] == 4 * 192 * 500


def test_a_long_row_is_split_and_gives_the_same_bits_in_any_order():
    x = np.random.default_rng(0).normal(size=200_003).astype(np.float32)
    program = reduction("sum", "f32", 1, len(x), "n")
    runs = [run(program, [x], environment={"GPUFUSE_SIM_SEED": seed}) for seed in "123"]
    assert runs[0].launches[0]["simulated"]["grid"][0] > 8
    assert len({own.results[0].tobytes() for own in runs}) == 1
    np.testing.assert_allclose(runs[0].results[0], x.sum(dtype=np.float64), atol=1e-2)


@pytest.mark.parametrize(
    ("kind", "element", "dtype", "reference"),
    [
        ("product", "f64", np.float64, np.multiply),
        ("min", "f32", np.float32, np.minimum),
        ("maxnum", "f32", np.float32, np.fmax),
        ("sum", "i8", np.int8, np.add),
        ("max", "i64", np.int64, np.maximum),
        ("and", "i1", np.bool_, np.logical_and),
        ("xor", "i16", np.int16, np.bitwise_xor),
    ],
)
def test_padding_takes_the_identity(kind, element, dtype, reference):
    x = np.random.default_rng(0).integers(-100, -1, (3, 37)).astype(dtype)
    x[1, 5] = np.nan if element[0] == "f" else 0
    (y,) = run(reduction(kind, element, 3, 37, "m * 37 + n"), [x.ravel()]).results
    np.testing.assert_allclose(y, reference.reduce(x, 1, dtype))


def test_a_fold_visits_the_columns_in_order():
    body = """
        %x = gpufuse.load %in0[m * 75 + n] : tensor<40x75xi32>
        %n = gpufuse.index [n]
        %lowest = arith.constant -1 : i32
        %none = arith.constant -1 : index
        %best, %where = gpufuse.fold(%lowest, %none : i32, index) over(%x, %n : i32, index)
            -> i32, index {
        ^bb0(%largest: i32, %at: index, %element: i32, %column: index):
          %better = arith.cmpi sgt, %element, %largest : i32
          %0 = arith.select %better, %element, %largest : i32
          %1 = arith.select %better, %column, %at : index
          gpufuse.yield %0, %1 : i32, index
        }
        %result = arith.index_cast %where : index to i64
        gpufuse.store %result to 0[m] : i64"""
    x = np.random.default_rng(0).integers(0, 20, (40, 75), np.int32)
    program = function(["40x75xi32"], ["40xi64"], 40, 75, body)
    np.testing.assert_array_equal(run(program, [x]).results[0], x.argmax(1))
    run(program)


@pytest.mark.parametrize("width", [13, 512])
def test_gathers_take_whole_vectors_where_they_can(width):
    body = f"""
        %id = gpufuse.load %in1[m] : tensor<7xi32>
        %row = arith.index_cast %id : i32 to index
        %width = arith.constant {width} : index
        %start = arith.muli %row, %width : index
        %n = gpufuse.index [n]
        %offset = arith.addi %start, %n : index
        %x = gpufuse.gather %in0[%offset] : tensor<4x{width}xf32>
        gpufuse.store %x to 0[m * {width} + n] : f32"""
    table = np.arange(4 * width, dtype=np.float32).reshape(4, width)
    rows = np.int32([3, 0, 3, 1, 2, 2, 3])
    program = function([f"4x{width}xf32", "7xi32"], [f"7x{width}xf32"], 7, width, body)
    done = run(program, [table, rows])
    np.testing.assert_array_equal(done.results[0], table[rows])
    if width == 512:
        assert done.launches[0]["simulated"]["global_loads"]["sector_efficiency"] > 0.9


SECTIONS = """
    func.func @main(%arg0: tensor<203x72xf32>, %arg1: tensor<9x520xf32>)
        -> (tensor<203xf32>, tensor<9xf32>, tensor<72xf32>) {
      %a, %b, %p = gpufuse.kernel "rows" batch 1 rows 203
          ins(%x = %arg0 : tensor<203x72xf32>, %y = %arg1 : tensor<9x520xf32>)
          -> (tensor<203xf32>, tensor<9xf32>, !gpufuse.partials<sum>) {
        gpufuse.section columns 72 {
          %0 = gpufuse.load %x[m * 72 + n] : tensor<203x72xf32>
          %1 = gpufuse.reduce max %0 : f32
          gpufuse.store %1 to 0[m] : f32
          %2 = arith.subf %0, %1 : f32
          gpufuse.partial sum %2 over rows to 2
        }
        gpufuse.section rows 9 columns 520 {
          %0 = gpufuse.load %y[m * 520 + n] : tensor<9x520xf32>
          %1 = gpufuse.reduce min %0 : f32
          gpufuse.store %1 to 1[m] : f32
        }
      }
      %c = gpufuse.kernel "finish" batch 1 rows 1 ins(%q = %p : !gpufuse.partials<sum>)
          -> (tensor<72xf32>) {
        gpufuse.section columns 72 {
          %0 = gpufuse.combine %q[n] : !gpufuse.partials<sum> -> f32
          gpufuse.store %0 to 0[n] : f32
        }
      }
      return %a, %b, %c : tensor<203xf32>, tensor<9xf32>, tensor<72xf32>
    }"""


@pytest.mark.parametrize(
    "knobs",
    [
        "pdl=1",
        "tile_m=8,tile_n=128,warps=4,raster=4,split_k=1",
        "tile_m=1,tile_n=128,warps=4,raster=16,split_k=1",
        "tile_m=4,tile_n=32,warps=2,raster=1,split_k=1",
        "tile_m=2,tile_n=16,warps=1,raster=1,split_k=3",
    ],
)
def test_sections_share_a_launch_and_leave_column_partials(knobs):
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=shape).astype(np.float32) for shape in ((203, 72), (9, 520)))
    done = run(SECTIONS, [x, y], "--config", f"rows:schedule=rows,{knobs}")
    np.testing.assert_array_equal(done.results[0], x.max(1))
    np.testing.assert_array_equal(done.results[1], y.min(1))
    np.testing.assert_allclose(done.results[2], (x - x.max(1, keepdims=True)).sum(0), rtol=1e-5)
