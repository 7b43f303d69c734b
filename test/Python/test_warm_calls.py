"""A repeated call skips the checks in Python, and must behave as the first one does."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from test_modules import compile
from torch import nn
from torch.export import Dim

import gpufuse
import gpufuse.pytorch
from gpufuse import _tensors
from gpufuse.pytorch import _module_program
from utils.harness.paths import ROOT

pytestmark = pytest.mark.usefixtures("reports")


@pytest.fixture
def cold(monkeypatch):
    """Grows by one for each call that is checked in Python."""
    calls, run = [], _tensors.run
    for module in (_tensors, _module_program):
        monkeypatch.setattr(module, "run", lambda *args: calls.append(run(*args)))
    return calls


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(params=["ir", "function"])
def dense(request):
    """A program that has been called with and without `out`, and its arguments."""
    x, w, b = torch.randn(5, 64), torch.randn(64, 32), torch.randn(32)
    if request.param == "ir":
        program = compile(ROOT / "examples/c/dense.mlir")
    else:
        shapes = [{0: Dim("rows", max=50)}, None, None]
        program = compile(lambda x, w, b: (x @ w + b).relu(), x, w, b, dynamic_shapes=shapes)
    program(x, w, b, out=program(x, w, b))
    return program, x, w, b


def test_only_a_new_shape_is_checked(dense, cold):
    program, _, w, b = dense
    for rows in (5, 7, 5, 7):
        x, y = torch.randn(64, rows).T, torch.empty(rows, 32)
        assert_close(program(x, w, b), (x @ w + b).relu())
        assert program(-x, w, b, out=y) is y
        assert_close(y, (b - x @ w).relu())
    assert len(cold) == 2


def test_a_negation_is_kept(dense):
    program, x, w, b = dense
    negated = torch.complex(x, -x).conj().imag
    assert_close(program(negated, w, b), (x @ w + b).relu())
    with pytest.raises(ValueError, match="lazily negated"):
        program(x, w, b, out=torch.zeros(5, 32, dtype=torch.complex64).conj().imag)


def test_a_gradient_is_not_lost(dense, cold):
    program, x, w, b = dense
    w = nn.Parameter(w)
    with torch.no_grad():
        assert not program(x, w, b).requires_grad
    assert not cold
    assert program(x, w, b).requires_grad
    with pytest.raises(gpufuse.Error, match="no derivative"):
        program(x, w, b, out=torch.empty(5, 32)).sum().backward()


def test_autograd_learns_that_out_was_written(dense, cold):
    program, x, w, b = dense
    y = torch.ones(5, 32)
    loss = (torch.ones(5, 32, requires_grad=True) * y).sum()
    program(x, w, b, out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert_close(program(x, w, b, out=torch.empty(5, 32)), y)
    assert not cold


def test_bad_calls_are_still_refused(dense):
    program, x, w, b = dense
    y = torch.zeros(5, 32)
    for call in (
        lambda: program(x.double(), w, b),
        lambda: program(x, w),
        lambda: program(x, w, b, bias=b),
        lambda: program(x, w, b, out=y[:4]),
        lambda: program(x, w, b, out=(y, y)),
        lambda: program(x, w, b, out=y, stream="default"),
        lambda: program(x, w, b, out=y, workspace=y),
        lambda: program(x.to("meta"), w, b),
    ):
        for _ in range(2):
            with pytest.raises((TypeError, ValueError, RuntimeError, BufferError)):
                call()
    assert not y.any()


def test_a_subclass_keeps_its_class(dense):
    class Tagged(torch.Tensor):
        pass

    program, x, w, b = dense
    assert type(program(x.as_subclass(Tagged), w, b)) is Tagged


def test_threads_share_a_program(dense):
    program, _, w, b = dense
    inputs = [torch.randn(2 + i % 5, 64) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: program(x, w, b), inputs))
    assert_close(results, [(x @ w + b).relu() for x in inputs])


def test_signed_bytes_are_not_unsigned_ones():
    x = torch.tensor([200, 3], dtype=torch.uint8)
    program = compile(lambda x: x.float() + 1, x)
    assert program(x).tolist() == [201, 4]
    with pytest.raises(TypeError, match=r"compiled for torch\.uint8"):
        program(x.view(torch.int8))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1, (x > 0)[:2]),
        lambda x: (x + 1,),
        lambda x: [x + 1, x * 2],
        lambda x: (x + 1, None, x.sum()),
        lambda x: {"a": x.half(), "b": (x * 2, 3)},
    ],
)
def test_results_keep_their_structure(function, cold):
    program = compile(function, torch.randn(4, 8))
    for x in torch.randn(3, 4, 8):
        actual, expected = program(x), function(x)
        assert type(actual) is type(expected)
        assert_close(actual, expected)
    assert len(cold) == 1


def test_the_present_parameters_are_read(cold):
    module, x = nn.Linear(8, 8).requires_grad_(False), torch.randn(4, 8)
    program = compile(module, x)
    program(x)
    module.weight.mul_(2)
    module.bias.data = torch.randn(8)
    assert_close(program(x), module(x))
    assert len(cold) == 1

    module.bias.data = torch.randn(8, dtype=torch.complex64).conj().imag
    assert_close(program(x), module(x))
    module.weight.requires_grad_()
    assert_close(*(torch.autograd.grad(f(x).sum(), module.weight) for f in (program, module)))


def test_an_update_in_place(cold):
    def write(cache, slots, x):
        cache.index_copy_(0, slots, x * 2)

    cache, slots = torch.zeros(8, 16), torch.tensor([5, 0, 2])
    program, expected = compile(write, cache, slots, torch.randn(3, 16)), cache.clone()
    for step, x in enumerate(torch.randn(3, 3, 16)):
        version = cache._version
        assert program(cache, slots + step, x) is None
        write(expected, slots + step, x)
        assert torch.equal(cache, expected) and cache._version > version
    assert len(cold) == 1
    with pytest.raises(ValueError, match="cannot share memory"):
        program(cache, slots, cache[4:7])


def test_an_argument_that_is_called_out():
    x, out = torch.randn(2, 4, 8)
    program = compile(lambda x, out: x - out, x, out)
    for _ in range(2):
        assert_close((program(x, out), program(x, out=out)), (x - out, x - out))
    with pytest.raises(TypeError, match=r"takes \(x, out\)"):
        program(x, out, out=out)


def test_tracing_and_profiling_still_see_the_call():
    module, x = nn.Linear(8, 8).requires_grad_(False), torch.randn(4, 8)
    program, expected = compile(copy.deepcopy(module), x), module(x)
    program(x)
    traced = torch.compile(lambda x: program(x) * 2, fullgraph=True, backend="aot_eager")
    assert_close(traced(x), expected * 2)
    assert len(gpufuse.pytorch.profile(program, x, json=True)["launches"]) == 1
