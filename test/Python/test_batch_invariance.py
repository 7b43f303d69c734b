"""With `batch_invariant`, a row has the same bits in any batch. On the simulator."""

import copy

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import gpufuse

pytestmark = pytest.mark.usefixtures("reports")
#: Each bucket of a dynamic program, and both sides of its edges.
BATCHES = (1, 2, 16, 17, 128, 129, 1024, 1025)


class Swiglu(nn.Module):
    """Its second GEMM is deep, so that small batches would split it."""

    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(64)
        self.gate, self.up = nn.Linear(64, 1024), nn.Linear(64, 1024)
        self.down = nn.Linear(1024, 64)

    def forward(self, x):
        h = self.norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Between(nn.Module):
    """A norm whose scale moves behind the next GEMM, and a softmax over a row in one tile."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(64, 512), nn.RMSNorm(512), nn.Linear(512, 80)

    def forward(self, x):
        return self.last(self.norm(self.first(x))).float().softmax(-1)


class Head(nn.Module):
    """The log-probabilities that reinforcement learning compares."""

    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.LayerNorm(64), nn.Linear(64, 2304, bias=False)

    def forward(self, x):
        return self.head(self.norm(x)).float().log_softmax(-1)


class Clustered(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Linear(64, 768), nn.LayerNorm(768)

    def forward(self, x):
        return self.norm(functional.gelu(self.project(x))).float()


class Odd(nn.Module):
    """With one row, nothing would show that its rows are not aligned."""

    def __init__(self):
        super().__init__()
        self.project, self.last = nn.Linear(64, 2501), nn.Linear(2501, 33)

    def forward(self, x):
        return self.last(self.project(x).softmax(-1)).float()


MODELS = Swiglu, Between, Head, Clustered, Odd


def make(model, dtype=torch.bfloat16):
    return model().to(dtype).requires_grad_(False), torch.randn(max(BATCHES), 64).to(dtype)


def compile(module, *examples, **options):
    return gpufuse.compile(module, *examples, device="sim", **{"batch_invariant": True, **options})


def find_differing(run, tensors, batches):
    """The batches whose rows differ from those of the largest. Rows change their places too."""

    def get_bits(start, stop):
        return run(*(x[start:stop] for x in tensors)).view(torch.uint8)

    whole = get_bits(0, max(batches))
    return [n for n in batches[:-1] if not torch.equal(get_bits(1, n + 1), whole[1 : n + 1])]


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80", "sm_100"])
@pytest.mark.parametrize("model", MODELS)
def test_every_bucket_gives_the_same_bits(model, arch):
    module, x = make(model)
    program = compile(module, x, arch=arch, dynamic_shapes=[{0: Dim.DYNAMIC}])
    assert find_differing(program, [x], BATCHES) == []
    exact = copy.deepcopy(module).double()(x[:4].double())
    torch.testing.assert_close(program(x[:4]), exact, atol=0.05, rtol=0.05, check_dtype=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("model", MODELS)
def test_static_and_dynamic_programs_agree(model, dtype):
    module, x = make(model, dtype)

    def run(rows):
        shapes = [{0: Dim.DYNAMIC}] if len(rows) == 200 else None
        return compile(module, rows, dynamic_shapes=shapes)(rows)

    assert find_differing(run, [x], (1, 3, 130, 200)) == []


class OddSum(nn.Module):
    """Only its first row starts at a whole vector."""

    width = 2501

    def forward(self, x):
        return x.sum(-1, keepdim=True)


class ManyPartials(nn.Module):
    """The second GEMM's epilogue adds up more partials than a row has lanes."""

    width = 16

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(16, 4096, bias=False), nn.Linear(4096, 16, bias=False)

    def forward(self, x):
        y = self.up(x)
        return self.down(y) * y.sum(-1, keepdim=True)


@pytest.mark.parametrize("model", [OddSum, ManyPartials])
def test_a_static_single_row_sums_in_the_same_order(model):
    module, x = model().requires_grad_(False), torch.randn(8, model.width)
    single = compile(module, x[:1])
    alone = torch.cat([single(row[None].clone()) for row in x])
    assert torch.equal(alone, compile(module, x)(x))


def test_a_static_single_row_with_an_odd_depth_keeps_its_instructions():
    """The simulator's `wgmma` and `mma.sync` agree, so only the plan can show this."""

    def get_schedule(rows, is_invariant):
        x, w = (torch.empty(shape, dtype=torch.bfloat16) for shape in ((rows, 2501), (2501, 64)))
        plan = gpufuse.explain(
            torch.mm, x, w, arch="sm_90a", batch_invariant=is_invariant, json=True
        )
        return plan["launches"][-1]["config"].partition(",")[0]

    assert get_schedule(1, True) == get_schedule(3, True) != get_schedule(1, False)


@pytest.mark.parametrize(
    ("rows", "is_invariant", "divides"), [(1, True, True), (64, True, True), (64, False, False)]
)
def test_a_batch_of_scalars_divides_as_one_scalar_does(rows, is_invariant, divides, tmp_path):
    x = torch.ones(rows, dtype=torch.bfloat16)
    compile(lambda x: x / 3, x, batch_invariant=is_invariant, save_temps=tmp_path)
    assert any("div.rn.f32" in file.read_text() for file in tmp_path.rglob("*.ptx")) == divides


def test_without_the_option_they_differ():
    module, x = make(Swiglu, torch.float32)
    run = lambda rows: compile(module, rows, batch_invariant=False)(rows)  # noqa: E731
    assert find_differing(run, [x], (2, 1024)) == [2]


def test_the_back_end_agrees_across_its_recompiles(reports):
    module, x = make(Between)
    options = {"simulate": True, "inductor": False, "compare": True, "batch_invariant": True}
    compiled = torch.compile(module, backend="gpufuse", options=options)
    assert find_differing(compiled, [x], (1, 5, 40, 140)) == []
    assert [region.declined for report in reports for region in report.regions] == [None] * 3


def test_tuning_keeps_the_order(tmp_path):
    module, x = make(Between)
    options = {"batch_invariant": True, "cache": tmp_path / "tuned.db", "device": "sim"}
    gpufuse.tune(module, x[:3], **{**options, "batch_invariant": False})
    tuned = gpufuse.tune(module, x[:3], fail_on_miss=True, **options)
    assert torch.equal(tuned(x[:3]), compile(module, x[:140])(x[:140])[:3])


def test_what_would_break_it_is_refused():
    module, x = make(Swiglu)
    with pytest.raises(gpufuse.Error, match="batch invariance needs split_k=1"):
        compile(module, x, config="2:split_k=2")
    with pytest.raises(gpufuse.Error, match="batch-invariant plan needs a workspace of"):
        compile(module, x, max_workspace="1MiB")
