"""The kit calls C libraries through ctypes, where no compiler checks the calls. So compile its
declarations against the libraries' own headers: signatures, constants and struct layouts."""

import ctypes
import subprocess

import pytest

from benchmarks.kit import cublaslt
from utils.harness import driver, runtime, simulator
from utils.harness.paths import ROOT, cuda_roots

PRELUDE = """
#include <cstddef>
#include <type_traits>
// What decides how a value is passed.
template <typename T> constexpr int kind =
    std::is_pointer_v<T> ? 100 : std::is_floating_point_v<T> ? 200 + sizeof(T) : sizeof(T);
template <int...> struct Kinds;
template <typename R, typename... A> Kinds<kind<R>, kind<A>...> *kindsOf(R (*)(A...));
"""


def kind(ctype):
    if ctype in (ctypes.c_void_p, ctypes.c_char_p):
        return 100
    return ctypes.sizeof(ctype) + (200 if ctype in (ctypes.c_float, ctypes.c_double) else 0)


def assertions(module, status_type):
    for name, arguments in getattr(module, "SIGNATURES", {}).items():
        kinds = ", ".join(str(kind(ctype)) for ctype in (status_type, *arguments))
        yield f"std::is_same_v<decltype(kindsOf({name})), Kinds<{kinds}> *>"
    for name, value in vars(module).items():
        if name.startswith(("CU_", "CUDA_", "CUBLAS", "GPUFUSE_")) and isinstance(value, int):
            yield f"{name} == {value}"
        elif isinstance(value, type) and issubclass(value, ctypes.Structure):
            yield f"sizeof({name}) == {ctypes.sizeof(value)}"
            for field, ctype in value._fields_:
                yield f"offsetof({name}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof({name}::{field}) == {ctypes.sizeof(ctype)}"


@pytest.mark.parametrize(
    ("module", "header", "status_type"),
    [
        (driver, "cuda.h", driver.Driver.status_type),
        (cublaslt, "cublasLt.h", cublaslt.CublasLt.status_type),
        (runtime, "gpufuse/CAPI/Runtime.h", runtime.Runtime.status_type),
        (simulator, "gpufuse/Simulator/Extensions.h", None),
    ],
    ids=["driver", "cublaslt", "runtime", "simulator"],
)
def test_declarations_match_the_header(module, header, status_type):
    checks = [f"static_assert({check});" for check in assertions(module, status_type)]
    assert len(checks) > 10
    folders = [f"-I{root}/include" for root in (ROOT, *cuda_roots())]
    result = subprocess.run(
        ["g++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"],
        input="\n".join([f"#include <{header}>", PRELUDE, *checks]),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
