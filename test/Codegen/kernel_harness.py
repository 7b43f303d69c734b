"""Runs hand-written kernel ops on the simulator."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

GPUFUSE = Path(os.environ["GPUFUSE_BUILD_DIR"], "bin", "gpufuse")

# MLIR's name, then NumPy's type and the name in safetensors.
TYPES = {
    "f16": (np.float16, "F16"),
    "bf16": (ml_dtypes.bfloat16, "BF16"),
    "f32": (np.float32, "F32"),
    "f64": (np.float64, "F64"),
    "f8E4M3FN": (ml_dtypes.float8_e4m3fn, "F8_E4M3"),
    "f8E5M2": (ml_dtypes.float8_e5m2, "F8_E5M2"),
    "i1": (np.bool_, "BOOL"),
    "i8": (np.int8, "I8"),
    "i16": (np.int16, "I16"),
    "i32": (np.int32, "I32"),
    "i64": (np.int64, "I64"),
}


def numpy_type(name):
    return TYPES[name][0]


def mlir_type(array):
    return next(name for name, (dtype, _) in TYPES.items() if array.dtype == dtype)


def write_tensors(path, arrays):
    header, data = {}, b""
    for i, array in enumerate(arrays):
        offsets = [len(data), len(data) + array.nbytes]
        dtype = TYPES[mlir_type(array)][1]
        header[f"arg{i}"] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def read_tensors(path):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    arrays = []
    for i in range(len(header)):
        entry = header[f"result{i}"]
        dtype = next(dtype for dtype, name in TYPES.values() if name == entry["dtype"])
        begin, end = entry["data_offsets"]
        arrays.append(
            np.frombuffer(raw[start + begin : start + end], dtype).reshape(entry["shape"])
        )
    return arrays


@dataclass
class Run:
    results: list
    launches: list


def run(program, inputs=None, *flags, environment=None):
    """Runs the text of a function. With no inputs, it draws them and checks the results."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [GPUFUSE, "run", "-", "--device", "sim", "--report", folder / "report.json"]
        command += ["--outputs", folder / "out.safetensors", *flags]
        if inputs is None:
            command.append("--check")
        else:
            write_tensors(folder / "in.safetensors", inputs)
            command += ["--inputs", folder / "in.safetensors"]
        done = subprocess.run(
            command,
            input=program,
            capture_output=True,
            text=True,
            env={**os.environ, **(environment or {})},
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        report = json.loads((folder / "report.json").read_text())
        return Run(read_tensors(folder / "out.safetensors"), report["launches"])


class Elementwise:
    """One kernel that computes many independent functions, so that it is compiled once."""

    def __init__(self, length):
        self.length = length
        self.inputs = []
        self.result_types = []
        self.lines = []

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def tensor(self, element):
        return f"tensor<{self.length}x{element}>"

    def load(self, array):
        self.inputs.append(array)
        tensor = self.tensor(mlir_type(array))
        return self.define(f"gpufuse.load %in{len(self.inputs) - 1}[n] : {tensor}")

    def store(self, value, element):
        """Returns the number of the result."""
        self.lines.append(f"gpufuse.store {value} to {len(self.result_types)}[n] : {element}")
        self.result_types.append(self.tensor(element))
        return len(self.result_types) - 1

    def run(self, *flags, attributes="", environment=None):
        types = [self.tensor(mlir_type(array)) for array in self.inputs]
        arguments = ", ".join(f"%arg{i}: {t}" for i, t in enumerate(types))
        operands = ", ".join(f"%in{i} = %arg{i} : {t}" for i, t in enumerate(types))
        results = ", ".join(self.result_types)
        names = ", ".join(f"%out{i}" for i in range(len(self.result_types)))
        body = "\n".join(self.lines)
        program = f"""
            func.func @main({arguments}) -> ({results}) {{
              {names} = gpufuse.kernel "test" batch 1 rows 1 ins({operands}) -> ({results})
                  {attributes} {{
                gpufuse.section columns {self.length} {{ {body} }}
              }}
              return {names} : {results}
            }}"""
        # Two elements a thread keep the unrolled code, and so the compile, short.
        config = "schedule=rows,tile_m=1,tile_n=256,warps=4"
        return run(
            program, self.inputs, "--config", config, *flags, environment=environment
        ).results
