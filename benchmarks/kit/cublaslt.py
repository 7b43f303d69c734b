"""cuBLASLt's GEMMs, bare or with its own epilogues.

cuBLASLt is column-major, so it computes the transpose: its A is our b, its B is our a, and its
rows are our columns. That is also the way round in which its bias runs along our columns.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from benchmarks.kit.workloads import Gemm
from utils.harness.binding import CallError, Library
from utils.harness.driver import Driver
from utils.harness.paths import find_cuda_library

SIGNATURES: dict[str, Sequence[Any]] = {
    "cublasLtCreate": [c_void_p],
    "cublasLtMatmulDescCreate": [c_void_p, c_int, c_int],
    "cublasLtMatmulDescSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "cublasLtMatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "cublasLtMatmulPreferenceCreate": [c_void_p],
    "cublasLtMatmulPreferenceSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "cublasLtMatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "cublasLtMatmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}

CUBLAS_COMPUTE_32F = 68
CUBLAS_OP_N = 0
CUBLAS_OP_T = 1
CUBLAS_STATUS_NOT_SUPPORTED = 15
CUBLASLT_EPILOGUE_BIAS = 4
CUBLASLT_EPILOGUE_DEFAULT = 1
CUBLASLT_EPILOGUE_DGELU_BGRAD = 208
CUBLASLT_EPILOGUE_GELU_BIAS = 36
CUBLASLT_EPILOGUE_RELU_BIAS = 6
CUBLASLT_MATMUL_DESC_A_SCALE_MODE = 31
CUBLASLT_MATMUL_DESC_A_SCALE_POINTER = 17
CUBLASLT_MATMUL_DESC_B_SCALE_MODE = 32
CUBLASLT_MATMUL_DESC_B_SCALE_POINTER = 18
CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8
CUBLASLT_MATMUL_DESC_EPILOGUE = 7
CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD = 12
CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER = 11
CUBLASLT_MATMUL_DESC_TRANSA = 3
CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F = 3
CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1
CUDA_R_16BF = 14
CUDA_R_16F = 2
CUDA_R_32F = 0
CUDA_R_8F_E4M3 = 28

DATA_TYPES = {"f16": CUDA_R_16F, "bf16": CUDA_R_16BF, "e4m3": CUDA_R_8F_E4M3}
EPILOGUES = {
    "none": CUBLASLT_EPILOGUE_DEFAULT,
    "bias": CUBLASLT_EPILOGUE_BIAS,
    "bias_relu": CUBLASLT_EPILOGUE_RELU_BIAS,
    "bias_gelu": CUBLASLT_EPILOGUE_GELU_BIAS,
    "gelu_backward": CUBLASLT_EPILOGUE_DGELU_BGRAD,
}
# What NVIDIA recommends for Hopper.
WORKSPACE_BYTES = 32 << 20
CANDIDATES = 8


class cublasLtMatmulHeuristicResult_t(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", c_float),
        ("reserved", c_int * 4),
    )


def output_type(element: str) -> str:
    return "bf16" if element == "e4m3" else element


class CublasLt(Library):
    def __init__(self, driver: Driver) -> None:
        name = "libcublasLt.so.13"
        super().__init__(str(find_cuda_library(name) or name), SIGNATURES)
        self._stream = driver.stream
        self._workspace = driver.allocate(WORKSPACE_BYTES)
        self._context = self.create("cublasLtCreate")

    def describe(self, status: int) -> str:
        self.handle.cublasLtGetStatusString.restype = ctypes.c_char_p
        return str(self.handle.cublasLtGetStatusString(status).decode())

    def _set(self, function: str, target: int, attributes: Mapping[int, Any]) -> None:
        for key, value in attributes.items():
            self.call(function, target, key, ctypes.byref(value), ctypes.sizeof(value))

    def _describe_operation(self, gemm: Gemm, addresses: Mapping[str, int]) -> int:
        transpose = CUBLAS_OP_T if gemm.b_layout == "c" else CUBLAS_OP_N
        attributes: dict[int, Any] = {
            CUBLASLT_MATMUL_DESC_TRANSA: c_int32(transpose),
            CUBLASLT_MATMUL_DESC_EPILOGUE: c_int32(EPILOGUES[gemm.epilogue]),
        }
        if gemm.epilogue != "none":
            attributes[CUBLASLT_MATMUL_DESC_BIAS_POINTER] = c_void_p(addresses["bias"])
        if gemm.epilogue == "gelu_backward":
            aux = c_void_p(addresses["gelu_input"])
            attributes[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER] = aux
            attributes[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD] = c_int64(gemm.n)
        if "row_scales" in addresses:
            vectors = c_int32(CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
            attributes[CUBLASLT_MATMUL_DESC_A_SCALE_MODE] = vectors
            attributes[CUBLASLT_MATMUL_DESC_B_SCALE_MODE] = vectors
            attributes[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER] = c_void_p(addresses["column_scales"])
            attributes[CUBLASLT_MATMUL_DESC_B_SCALE_POINTER] = c_void_p(addresses["row_scales"])
        operation = int(self.create("cublasLtMatmulDescCreate", CUBLAS_COMPUTE_32F, CUDA_R_32F))
        self._set("cublasLtMatmulDescSetAttribute", operation, attributes)
        return operation

    def _describe_matrix(self, element: str, rows: int, columns: int) -> int:
        layout = self.create("cublasLtMatrixLayoutCreate", DATA_TYPES[element], rows, columns, rows)
        return int(layout)

    def _suggest(self, operation: int, *layouts: int) -> list[cublasLtMatmulHeuristicResult_t]:
        preference = self.create("cublasLtMatmulPreferenceCreate")
        limit = {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: c_uint64(WORKSPACE_BYTES)}
        self._set("cublasLtMatmulPreferenceSetAttribute", preference, limit)
        results, count = (cublasLtMatmulHeuristicResult_t * CANDIDATES)(), c_int()
        try:
            self.call(
                "cublasLtMatmulAlgoGetHeuristic",
                self._context,
                operation,
                *layouts,
                preference,
                CANDIDATES,
                results,
                ctypes.byref(count),
            )
        except CallError as error:
            if error.status != CUBLAS_STATUS_NOT_SUPPORTED:
                raise
        return [result for result in results[: count.value] if result.state == 0]

    def candidates(
        self, gemm: Gemm, element: str, addresses: Mapping[str, int]
    ) -> list[Callable[[], None]]:
        """One function for each algorithm that cuBLASLt suggests, which enqueues the GEMM."""
        operation = self._describe_operation(gemm, addresses)
        b_shape = (gemm.k, gemm.n) if gemm.b_layout == "c" else (gemm.n, gemm.k)
        b = self._describe_matrix(element, *b_shape)
        a = self._describe_matrix(element, gemm.k, gemm.m)
        out = self._describe_matrix(output_type(element), gemm.n, gemm.m)
        alpha, beta = ctypes.pointer(c_float(1)), ctypes.pointer(c_float(gemm.residual))

        def bind(result: cublasLtMatmulHeuristicResult_t) -> Callable[[], None]:
            return lambda: self.call(
                "cublasLtMatmul",
                self._context,
                operation,
                alpha,
                addresses["b"],
                b,
                addresses["a"],
                a,
                beta,
                addresses["residual" if gemm.residual else "out"],
                out,
                addresses["out"],
                out,
                result.algo,
                self._workspace,
                WORKSPACE_BYTES,
                self._stream,
            )

        return [bind(result) for result in self._suggest(operation, b, a, out, out)]
