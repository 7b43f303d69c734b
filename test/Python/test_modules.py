"""Modules, functions and exported programs as programs, on the simulator."""

import copy
import inspect
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.nn import functional

import gpufuse
from utils.harness.paths import BUILD

pytestmark = pytest.mark.usefixtures("reports")
TOKENS = {"x": {0: Dim.DYNAMIC}}


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(32)
        self.up = nn.Linear(32, 96)
        self.down = nn.Linear(48, 32, bias=False)
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, x):
        gate, up = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 16)
        self.register_buffer("cache", torch.zeros(8, 16))

    def forward(self, x, slots):
        self.cache.index_copy_(0, slots, y := self.project(x))
        return y.relu()


def compile(*arguments, **options):
    return gpufuse.compile(*arguments, device="sim", **options)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4, check_dtype=False)


def check_gradients(run, module, *inputs):
    """Against the module in float64."""
    exact = copy.deepcopy(module).double()
    wide = [x.detach().double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    module.zero_grad()
    actual, expected = run(*inputs), exact(*wide)
    assert_close(actual, expected)
    tangent = torch.randn_like(actual)
    actual.backward(tangent)
    expected.backward(tangent.double())
    pairs = zip([*inputs, *module.parameters()], [*wide, *exact.parameters()], strict=True)
    for ours, theirs in pairs:
        assert_close(ours.grad, theirs.grad if ours.requires_grad else None)


@pytest.fixture(scope="module")
def mlp():
    module = Mlp()
    return module, compile(module, torch.randn(5, 32), dynamic_shapes=TOKENS, dim={"x.0": 8})


@torch.no_grad()
def test_serves_any_token_count_with_the_present_parameters(mlp):
    module, program = mlp
    assert [(x.name, x.shape) for x in program.arguments] == [("x", (None, 32))]
    for count in (1, 2, 37):
        module.down.weight.mul_(-1)
        x = torch.randn(count, 32)
        assert_close(program(x=x), module(x))
    out = torch.empty(37, 32)
    assert program(x, out=out) is out
    assert_close(out, module(x))


@pytest.mark.parametrize("count", [1, 7])
def test_gradients(mlp, count):
    module, program = mlp
    check_gradients(program, module, torch.randn(count, 32, requires_grad=True))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_inside_torch_compile(mlp, backend):
    module, program = mlp
    run = torch.compile(lambda x: program(x), fullgraph=True, dynamic=True, backend=backend)
    check_gradients(run, module, torch.randn(6, 32, requires_grad=True))
    with torch.no_grad():
        assert_close(run(x := torch.randn(9, 32)), module(x))


def test_a_saved_program_runs_in_another_process(mlp, tmp_path):
    module, program = mlp
    x = torch.randn(3, 32)
    for stores, extra in ((True, {}), (False, program.parameters)):
        program.save(tmp_path / "mlp.gpf", store_parameters=stores)
        names = [x.name for x in gpufuse.load(tmp_path / "mlp.gpf").arguments]
        assert names == ["x", *extra]
        save_file({"x": x, **extra}, tmp_path / "in")
        command = ["run", "mlp.gpf", "--device=sim", "--inputs=in", "--outputs=out"]
        subprocess.run([BUILD / "bin/gpufuse", *command], cwd=tmp_path, check=True)
        assert_close(load_file(tmp_path / "out")["result0"], module(x))
    assert names == ["x", "norm.weight", "up.weight", "up.bias", "down.weight"]


def test_a_function_keeps_its_structure_and_names():
    def function(inputs, w, scale):
        y = (inputs["x"] @ w) * scale
        return {"y": y, "same": y, "parts": (y.argmax(-1), None, w)}

    inputs = {"x": torch.randn(4, 16)}, torch.randn(16, 8), 2.5
    program = compile(function, *inputs)
    assert_close(program(*inputs), function(*inputs))
    assert [x.name for x in program.results] == ["y", "same", "parts.0", "parts.2"]
    assert "arg1 is w: f32[16, 8]" in gpufuse.explain(function, *inputs)
    with pytest.raises(ValueError, match=r"compiled for 2\.5, not for 3"):
        program(*inputs[:2], 3)
    with pytest.raises(TypeError, match=r"takes \(inputs, w, scale\)"):
        program(*inputs[:2])
    with pytest.raises(gpufuse.Error, match=r"argument 1 \('w'\) is f32\[16, 9\]"):
        program(inputs[0], torch.randn(16, 9), 2.5)


def test_unsigned_bytes_stay_unsigned():
    def function(x, w):
        return (x.float() @ w).clamp(0, 255).to(torch.uint8)

    x, w = torch.full((4, 16), 200, dtype=torch.uint8), torch.eye(16)
    program = compile(function, x, w)
    torch.testing.assert_close(program(x, w), x)
    with pytest.raises(TypeError, match=r"for torch\.uint8, not for torch\.int8"):
        program(x.view(torch.int8), w)


def test_one_tensor_given_twice_is_two_arguments():
    x, y = torch.randn(16, 16), torch.randn(16, 16)
    torch._dynamo.maybe_mark_dynamic(x, 0)
    program = compile(lambda a, b: a @ b.T, x, x, dim={"s0": 8, "s1": 8})
    assert_close(program(x[:3], y[:5]), x[:3] @ y[:5].T)


def test_a_call_that_the_trace_does_not_describe_is_refused():
    class Difference(nn.Module):
        def forward(self, a, b):
            return a.add_(1) - b

    x, y = torch.ones(2, 8)
    program = compile(torch.export.export(Difference(), (), {"b": y.clone(), "a": x.clone()}))
    assert_close(program(a=x, b=y), y)
    with pytest.raises(TypeError, match="gave b, a by name"):
        program(x, y)
    with pytest.raises(ValueError, match="updates 'a' in place"):
        program(a=x, b=x[:])


def test_an_updated_tensor_that_is_two_buffers_is_named():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("a", torch.zeros(4))
            self.register_buffer("b", self.a)

        def forward(self, x):
            self.a.add_(x)
            return self.b * 2

    with pytest.raises(gpufuse.Error, match=r"buffers \['a', 'b'\] share memory"):
        compile(Twice(), torch.ones(4))


def test_a_loaded_export_keeps_its_keywords_and_bounds(tmp_path):
    module, x = Mlp(), torch.randn(5, 32)
    shapes = {"x": {0: Dim("tokens", min=4, max=9)}}
    exported = torch.export.export(module, (), {"x": x}, dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "mlp.pt2")
    program = compile(torch.export.load(tmp_path / "mlp.pt2"), dim={"s0": 8})
    x = torch.randn(9, 32, requires_grad=True)
    gradients = [torch.autograd.grad(f(x=x).square().sum(), x) for f in (program, module)]
    assert_close(*gradients)
    for count in (3, 10):
        with pytest.raises(gpufuse.Error, match="not for these sizes"):
            program(torch.randn(count, 32))


def test_an_op_that_we_cannot_take_is_named_with_its_line():
    class Scan(nn.Module):
        def forward(self, x):
            return x.cumsum(0)

    line = inspect.getsourcelines(Scan)[1] + 2
    with pytest.raises(gpufuse.Error, match=rf"aten.cumsum at .*test_modules.py:{line}, in 1: "):
        compile(nn.Sequential(nn.Linear(8, 8), Scan()), torch.ones(4, 8))

    def scan(x):
        return x.cumsum(0)

    line = inspect.getsourcelines(scan)[1] + 1
    with pytest.raises(gpufuse.Error, match=rf"aten.cumsum at .*test_modules.py:{line}: "):
        compile(scan, torch.ones(4, 8))


def test_a_buffer_is_updated_in_place():
    module = Cached()
    eager, inputs = copy.deepcopy(module), (torch.randn(3, 32), torch.tensor([5, 0, 2]))
    program = compile(module, *inputs)
    assert not module.cache.any()
    y = program(*inputs)
    assert_close((y, module.cache), (eager(*inputs), eager.cache))
    with pytest.raises(gpufuse.Error, match="no derivative"):
        y.sum().backward()

    saved = gpufuse.load(bytes(program), device="sim")
    assert [x.name for x in saved.arguments] == ["x", "slots", "cache"]
    assert saved.in_place == ((1, 2),)

    inputs = torch.randn(3, 32), torch.tensor([1, 7, 2])
    with torch.no_grad():
        y = torch.compile(lambda *x: program(*x), fullgraph=True, backend="aot_eager")(*inputs)
        assert_close((y, module.cache), (eager(*inputs), eager.cache))


@pytest.mark.parametrize("updates_argument", [False, True])
def test_a_buffer_may_have_the_name_of_an_argument(updates_argument):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("state", torch.zeros(4, 8))

        def forward(self, state):
            self.state.add_(2 * state)
            return (state.mul_(3) if updates_argument else state) + 1

    module, eager, x = Total(), Total(), torch.randn(4, 8)
    y = x.clone()
    assert_close((compile(module, x)(x), x, module.state), (eager(y), y, eager.state))


def test_gradients_follow_the_module_and_not_its_export():
    class Round(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.round()

        @staticmethod
        def backward(context, gradient):
            return gradient

    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(24, 16, padding_idx=1), nn.Linear(16, 24)
            self.head.weight = self.embed.weight
            self.frozen = nn.Parameter(torch.ones(16), requires_grad=False)

        def forward(self, tokens):
            x = Round.apply(self.embed(tokens))
            with torch.no_grad():
                peak = x.abs().amax() + 1
            x = x / peak * self.frozen
            x += x.detach() * x.new_tensor([0.5] * 16)
            return self.head(x)

    module, tokens = Tied(), torch.tensor([3, 1, 3, 20])
    check_gradients(compile(module, tokens), module, tokens)


def test_a_gradient_that_would_be_lost_is_an_error():
    layer, x = nn.Linear(16, 8), torch.randn(4, 16)
    y = compile(lambda x: layer(x), x)(x)
    assert_close(y, layer(x))
    with pytest.raises(gpufuse.Error, match="neither an argument nor a parameter"):
        y.sum().backward()


def test_a_lost_gradient_is_an_error_even_if_no_other_depends_on_its_tensor():
    bias, x = torch.randn(8, requires_grad=True), torch.randn(4, 8, requires_grad=True)
    program = compile(lambda x: 2 * x + bias, x)
    with pytest.raises(gpufuse.Error, match="neither an argument nor a parameter"):
        program(x).sum().backward()
    bias.requires_grad_(False)
    program(x).sum().backward()
    assert_close(x.grad, torch.full_like(x, 2))


def test_tune_takes_a_module(tmp_path):
    module, x, cache = nn.Linear(16, 8), torch.randn(4, 16), tmp_path / "tuned.db"
    assert_close(gpufuse.tune(module, x, trials=2, device="sim", cache=cache)(x), module(x))
    gpufuse.explain(module, x, cache=cache, fail_on_miss=True)


def test_a_stripped_program_is_smaller_and_needs_a_gpu():
    module, x = nn.Linear(16, 8), torch.randn(4, 16)
    whole, stripped = (compile(module, x, strip=strip) for strip in (False, True))
    assert b".visible .entry" in bytes(whole) and b".visible .entry" not in bytes(stripped)
    with pytest.raises(gpufuse.Error, match="stripped of its PTX"):
        stripped(x)


def test_what_cannot_be_stored(mlp):
    native, gain = mlp[1]._native, torch.ones(32)
    for positions, values, cause in [
        ([0], [torch.ones(4, 32)], "0: it has a dynamic size"),
        ([1], [gain.half()], r"1: it is f16\[32\], but the program needs f32\[32\]"),
        ([1], [torch.ones(64)[::2]], "1: it is not a dense tensor"),
        ([1, 1], [gain, gain], "1: it is given twice"),
        ([5], [gain], "5: there is none"),
    ]:
        with pytest.raises(gpufuse.Error, match="cannot store argument " + cause):
            native.store_arguments(positions, tuple(values))


def test_a_name_that_could_mean_two_tensors_is_dropped():
    names = ["twin", "twin", "arg0", "own"]
    arguments = [f'%x{i}: tensor<4xf32> {{gpufuse.name = "{x}"}}' for i, x in enumerate(names)]
    source = (
        f"func.func @f({', '.join(arguments)}) -> tensor<4xf32> {{ return %x3 : tensor<4xf32> }}"
    )
    assert gpufuse.explain(source, json=True)["argument_names"] == ["", "", "", "own"]
