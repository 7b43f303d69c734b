# mypy: ignore-errors
# Triton reads annotations as its own types, so these functions cannot carry Python's.
"""Kernels written the way Triton's users write them."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def activate(x, ACTIVATION: tl.constexpr):
    if ACTIVATION == "gelu":
        x = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
    elif ACTIVATION == "gelu_tanh":
        x *= tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))
    return x


@triton.jit
def block_pointers(base, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr, LAYOUT):
    """The addresses of a block of a dense matrix, and which of them lie inside it."""
    if LAYOUT == "r":
        offsets = rows[:, None] * COLUMNS + columns[None, :]
    else:
        offsets = rows[:, None] + columns[None, :] * ROWS
    return base + offsets, (rows[:, None] < ROWS) & (columns[None, :] < COLUMNS)


@triton.jit
def pointer_matmul(
    a, b, bias, out,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    LAYOUT_A: tl.constexpr, LAYOUT_B: tl.constexpr, LAYOUT_OUT: tl.constexpr,
    ACTIVATION: tl.constexpr, PROLOGUE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, K, TILE_K):
        depths = start + tl.arange(0, TILE_K)
        x = tl.load(*block_pointers(a, rows, depths, M, K, LAYOUT_A), other=0.0)
        y = tl.load(*block_pointers(b, depths, columns, K, N, LAYOUT_B), other=0.0)
        if PROLOGUE:
            x = (x + x).to(y.dtype)
        total = tl.dot(x, y, total, input_precision=PRECISION)
    total += tl.load(bias + columns, columns < N, other=0.0).to(tl.float32)[None, :]
    pointers, inside = block_pointers(out, rows, columns, M, N, LAYOUT_OUT)
    tl.store(pointers, activate(total, ACTIVATION).to(out.dtype.element_ty), inside)


@triton.jit
def load_block(matrix, row, column, LAYOUT: tl.constexpr):
    """A descriptor may have leading dimensions, which this reads at index 0."""
    if LAYOUT == "c":
        row, column = column, row
    if len(matrix.block_shape) == 2:
        block = matrix.load([row, column])
    elif len(matrix.block_shape) == 3:
        block = matrix.load([0, row, column]).reshape(matrix.block_shape[1:])
    elif len(matrix.block_shape) == 4:
        block = matrix.load([0, 0, row, column]).reshape(matrix.block_shape[2:])
    else:
        block = matrix.load([0, 0, 0, row, column]).reshape(matrix.block_shape[3:])
    if LAYOUT == "c":
        block = block.T
    return block


@triton.jit
def store_block(matrix, row, column, block, LAYOUT: tl.constexpr):
    if LAYOUT == "c":
        row, column, block = column, row, block.T
    block = block.to(matrix.dtype).reshape(matrix.block_shape)
    if len(matrix.block_shape) == 2:
        matrix.store([row, column], block)
    elif len(matrix.block_shape) == 3:
        matrix.store([0, row, column], block)
    elif len(matrix.block_shape) == 4:
        matrix.store([0, 0, row, column], block)
    else:
        matrix.store([0, 0, 0, row, column], block)


@triton.jit
def tma_matmul(
    a, b, bias, out,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    LAYOUT_A: tl.constexpr, LAYOUT_B: tl.constexpr, LAYOUT_OUT: tl.constexpr,
    ACTIVATION: tl.constexpr, PROLOGUE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * TILE_M
    column = tl.program_id(1) * TILE_N
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for depth in range(0, K, TILE_K):
        x = load_block(a, row, depth, LAYOUT_A)
        y = load_block(b, depth, column, LAYOUT_B)
        if PROLOGUE:
            x = (x + x).to(y.dtype)
        total = tl.dot(x, y, total, input_precision=PRECISION)
    columns = column + tl.arange(0, TILE_N)
    total += tl.load(bias + columns, columns < N, other=0.0).to(tl.float32)[None, :]
    store_block(out, row, column, activate(total, ACTIVATION), LAYOUT_OUT)


@triton.jit
def integer_matmul(a, b, out, K: tl.constexpr):
    """One tile of a[m, k] @ b[n, k], through tensor maps or through pointers."""
    lines, depths = tl.arange(0, 64), tl.arange(0, 128)
    total = tl.zeros((64, 64), tl.int32)
    for start in range(0, K, 128):
        if isinstance(a, tl.tensor_descriptor):
            x, y = a.load([0, start]), b.load([0, start])
        else:
            offsets = lines[:, None] * K + start + depths[None, :]
            x, y = tl.load(a + offsets), tl.load(b + offsets)
        total = tl.dot(x, y.T, total, out_dtype=tl.int32)
    tl.store(out + lines[:, None] * 64 + lines[None, :], total)


@triton.jit
def softmax(x, out, N: tl.constexpr, WIDTH: tl.constexpr, DEPENDENT: tl.constexpr):
    if DEPENDENT:
        gdc_wait()
        gdc_launch_dependents()
    columns = tl.arange(0, WIDTH)
    offsets = tl.program_id(0) * N + columns
    row = tl.load(x + offsets, columns < N, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + offsets, powers / tl.sum(powers), columns < N)


@triton.jit
def layer_norm(x, gamma, beta, out, N: tl.constexpr, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    inside = columns < N
    offsets = tl.program_id(0) * N + columns
    row = tl.load(x + offsets, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / N, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / N + 1e-5)
    result = scaled * tl.load(gamma + columns, inside) + tl.load(beta + columns, inside)
    tl.store(out + offsets, result, inside)


@triton.jit
def column_sums(x, partials, arrivals, out, BLOCKS: tl.constexpr, N: tl.constexpr):
    """Each block sums 16 rows, and the last to arrive adds up what all of them left."""
    columns = tl.arange(0, N)
    rows = tl.program_id(0) * 16 + tl.arange(0, 16)
    partial = tl.sum(tl.load(x + rows[:, None] * N + columns[None, :]), 0)
    tl.store(partials + tl.program_id(0) * N + columns, partial)
    tl.debug_barrier()
    if tl.atomic_add(arrivals, 1, sem="acq_rel", scope="gpu") == BLOCKS - 1:
        offsets = tl.arange(0, BLOCKS)[:, None] * N + columns[None, :]
        tl.store(out + columns, tl.sum(tl.load(partials + offsets, cache_modifier=".cg"), 0))
