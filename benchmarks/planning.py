"""How planning time grows with the depth of a model: 32 and 320 Llama layers."""

import argparse
import json
import pathlib
import re
import resource
import subprocess
import tempfile

from utils.harness.paths import GPUFUSE, ROOT

LAYER = ROOT / "benchmarks" / "workloads" / "llama8b_layer_prefill.mlir"


def stack_layers(count: int) -> str:
    """A model that calls the layer `count` times, each time with weights of its own."""
    text = LAYER.read_text()
    signature = re.search(r"func\.func public @main\((.*?)\) -> \((.*)\) \{", text)
    assert signature
    inputs, outputs = (re.findall(r"tensor<.*?>", types) for types in signature.groups())
    arguments = [f"%attended0: {inputs[0]}", f"%hidden0: {inputs[1]}"]
    body, results, result_types = [], [], []
    for i in range(count):
        weights = [f"%w{i}_{j}" for j in range(2, len(inputs))]
        arguments += [f"{name}: {type_}" for name, type_ in zip(weights, inputs[2:], strict=True)]
        # Q stands in for the result of attention.
        body += [
            f"%hidden{i + 1}, %q{i}, %k{i}, %v{i} = call @layer(%attended{i}, %hidden{i}, "
            f"{', '.join(weights)}) : ({', '.join(inputs)}) -> ({', '.join(outputs)})",
            f"%attended{i + 1} = tensor.collapse_shape %q{i} [[0], [1, 2]]"
            f" : {outputs[1]} into {inputs[0]}",
        ]
        results += [f"%k{i}", f"%v{i}"]
        result_types += outputs[2:]
    results += [f"%hidden{count}", f"%attended{count}"]
    types = ", ".join([*result_types, inputs[1], inputs[0]])
    main = "\n".join(
        [
            f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
            *body,
            f"return {', '.join(results)} : {types}",
            "}\n",
        ]
    )
    return text.replace("func.func public @main", main + "func.func private @layer")


def time_planning(count: int) -> tuple[float, int]:
    """The CPU seconds that `gpufuse explain` takes, and the launches that it plans."""
    with tempfile.TemporaryDirectory() as folder:
        model = pathlib.Path(folder, "model.mlir")
        model.write_text(stack_layers(count))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        plan = subprocess.check_output([GPUFUSE, "explain", model, "--json", "--gpu", "h100"])
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, len(json.loads(plan)["launches"])


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench planning", description=__doc__)
    parser.add_argument("--layers", type=int, default=32, help="the smaller model's depth")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs")
    options = parser.parse_args(argv)
    times = []
    for count in (options.layers, 10 * options.layers):
        seconds, launches = min(time_planning(count) for _ in range(options.repeats))
        times.append(seconds)
        print(f"{count:4} layers: {launches:5} launches in {seconds:.2f} CPU s (measured)")
    print(f"ten times the layers take {times[1] / times[0]:.1f} times as long")
    return 0
