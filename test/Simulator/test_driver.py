"""The rules of the driver API, as cuda.h gives them."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint, c_uint64

import pytest
from harness import Card, constants, make_ptx

from utils.harness.binding import CallError
from utils.harness.paths import SIMULATOR

INCREMENT = make_ptx("@%first red.global.add.u32 [%g], 1;")
GLOBAL, THREAD_LOCAL, RELAXED = range(3)


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def current_context(card):
    return card.make("cuCtxGetCurrent")


@pytest.mark.parametrize(
    ("bounds", "good", "bad", "reason"),
    [
        ("", {"threads": 1024}, {"threads": 1025}, "a block cannot be"),
        ("", {"blocks": 1}, {"blocks": 0}, "a grid cannot be"),
        (".maxntid 64", {"threads": 64}, {"threads": 65}, "at most 64 threads"),
        (".reqntid 64", {"threads": 64}, {"threads": 32}, "requires blocks of"),
        (".maxnreg 128", {"threads": 512}, {"threads": 544}, "does not fit"),
        ("", {"shared_bytes": 32752}, {"shared_bytes": 32753}, "MAX_DYNAMIC_SHARED_SIZE_BYTES"),
        ("", {"blocks": 4, "cluster": (2, 1, 1)}, {"blocks": 3, "cluster": (2, 1, 1)}, "divide"),
        (
            "",
            {"blocks": 8, "cluster": (8, 1, 1)},
            {"blocks": 9, "cluster": (9, 1, 1)},
            "limit is 8",
        ),
        (".reqnctapercluster 2", {"blocks": 4}, {"blocks": 4, "cluster": (4, 1, 1)}, "requires"),
    ],
)
def test_launch_limits(card, bounds, good, bad, reason):
    kernel = card.load(make_ptx("", bounds=bounds))
    with pytest.raises(CallError, match=reason):
        card.start(kernel, 0, **bad)
    card.start(kernel, 0, **good)


def test_opt_ins(card):
    kernel = card.load(make_ptx(""))
    shared = constants()["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"]
    room = 232448 - 16400
    assert card.status("cuFuncSetAttribute", kernel, shared, room + 1) == "INVALID_VALUE"
    assert card.status("cuFuncSetAttribute", kernel, shared, room) is None
    large = constants()["CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED"]
    assert card.status("cuFuncSetAttribute", kernel, large, 1) is None
    card.start(kernel, 0, blocks=16, cluster=(16, 1, 1), shared_bytes=room)
    occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
    assert [card.make(occupancy, kernel, 256, size) for size in (0, 99000, room)] == [8, 2, 1]


def test_architectures():
    ampere = Card(capability=80)
    with pytest.raises(CallError, match="sm_90a cannot run on the simulated sm_80"):
        ampere.load(INCREMENT)
    kernel = ampere.load(make_ptx("", target="sm_80"))
    with pytest.raises(CallError, match="needs sm_90"):
        ampere.start(kernel, 0, dependent=True)
    with pytest.raises(CallError, match="limit is 1"):
        ampere.start(kernel, 0, blocks=2, cluster=(2, 1, 1))
    with pytest.raises(CallError, match="cannot run"):
        Card(capability=100).load(INCREMENT)
    assert ampere.status("cuModuleLoadData", byref(c_uint64()), b"\x7fELF") == "NO_BINARY_FOR_GPU"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"address": 8}, "aligned to 16"),
        ({"sizes": (0, 8)}, r"globalDim\[0\]"),
        ({"sizes": (64, 2**32 + 1)}, r"globalDim\[1\]"),
        ({"byte_strides": (136,)}, r"globalStrides\[0\]"),
        ({"byte_strides": (2**40,)}, r"globalStrides\[0\]"),
        ({"box": (64, 257)}, r"boxDim\[1\]"),
        ({"box": (4, 8)}, "not a multiple of 16"),
        ({"swizzle": 2}, "more than its swizzle"),
        ({"sizes": (64,) * 6, "byte_strides": (128,) * 5, "box": (8,) * 6}, "rank"),
    ],
)
def test_tensor_map_rules(card, change, reason):
    good = {"address": 256, "data_type": 6, "sizes": (64, 8), "byte_strides": (128,)}
    good |= {"box": (64, 8), "swizzle": 3}
    card.encode_tensor_map(**good)
    with pytest.raises(CallError, match=reason):
        card.encode_tensor_map(**good | change)


def test_memory_rules(card):
    buffer = card.allocate(100)
    assert card.status("cuMemcpyHtoD_v2", buffer + 1, bytes(100), 100) == "INVALID_VALUE"
    assert card.status("cuMemsetD32_v2", buffer + 2, 0, 1) == "INVALID_VALUE"
    assert card.status("cuMemFree_v2", buffer + 4) == "INVALID_VALUE"
    assert card.status("cuMemAlloc_v2", byref(c_uint64()), 2**40) == "OUT_OF_MEMORY"
    card.free(buffer)
    assert card.status("cuMemFree_v2", buffer) == "INVALID_VALUE"
    with pytest.raises(CallError, match="in no allocation"):
        card.start(card.load(INCREMENT), buffer)


def test_host_memory_is_reachable_only_when_registered(card):
    counter, kernel = c_uint(4), card.load(INCREMENT)
    assert card.status("cuMemHostRegister_v2", byref(counter), 4, 0) is None
    card.start(kernel, ctypes.addressof(counter))
    assert counter.value == 5
    assert card.status("cuMemHostUnregister", byref(counter)) is None
    with pytest.raises(CallError, match="out of bounds"):
        card.start(kernel, ctypes.addressof(counter))


def test_a_fault_sticks_to_its_context(card):
    with pytest.raises(CallError, match="trap"):
        card.run("trap;")
    assert card.status("cuCtxSynchronize") == "LAUNCH_FAILED"
    assert card.status("cuMemAlloc_v2", byref(c_uint64()), 4) == "LAUNCH_FAILED"
    other = card.make("cuCtxCreate_v4", None, 0, 0)
    assert card.status("cuCtxSynchronize") is None
    assert card.status("cuCtxDestroy_v2", other) is None


def test_contexts_are_separate(card):
    card.configure(deviceCount=2)
    assert (
        in_thread(lambda: card.status("cuMemAlloc_v2", byref(c_uint64()), 4)) == "INVALID_CONTEXT"
    )
    assert card.status("cuDeviceGet", byref(c_uint64()), 2) == "INVALID_DEVICE"
    other = card.make("cuCtxCreate_v4", None, 0, 1)
    foreign_buffer, foreign_kernel = card.allocate(4), card.load(INCREMENT)
    assert card.make("cuCtxGetDevice") == 1
    assert card.make("cuCtxPopCurrent_v2") == other
    with pytest.raises(CallError, match="another context"):
        card.start(foreign_kernel, foreign_buffer)
    with pytest.raises(CallError, match=r"out of bounds: .*another context"):
        card.start(card.load(INCREMENT), foreign_buffer)
    assert card.status("cuCtxDestroy_v2", other) is None
    assert card.status("cuCtxSetCurrent", other) == "INVALID_CONTEXT"


def test_threads_share_a_context(card):
    buffer, kernel, context = card.upload(bytes(4)), card.load(INCREMENT), current_context(card)

    def work(_):
        assert card.status("cuCtxSetCurrent", context) is None
        card.start(kernel, buffer, blocks=8)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    assert card.download(buffer, 4)[0] == 128


def test_a_graph_runs_only_when_launched(card):
    buffer, kernel = card.upload(bytes(4)), card.load(INCREMENT)
    replay = card.capture(lambda: card.start(kernel, buffer))
    assert card.download(buffer, 4)[0] == 0
    replay()
    replay()
    assert card.download(buffer, 4)[0] == 2


def end_capture(card, stream):
    return card.status("cuStreamEndCapture", stream, byref(c_uint64()))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda c, s, e: c.status("cuStreamSynchronize", s), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda c, s, e: c.status("cuStreamQuery", s), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda c, s, e: c.status("cuCtxSynchronize"), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda c, s, e: c.status("cuEventQuery", e), "CAPTURED_EVENT"),
        (lambda c, s, e: c.status("cuMemsetD8_v2", 0, 0, 0), "STREAM_CAPTURE_IMPLICIT"),
    ],
)
def test_what_capture_forbids(card, call, error):
    stream, event = card.make("cuStreamCreate", 0), card.make("cuEventCreate", 0)
    assert card.status("cuStreamBeginCapture_v2", stream, RELAXED) is None
    assert card.status("cuEventRecord", event, stream) is None
    assert call(card, stream, event) == error
    assert end_capture(card, stream) == "STREAM_CAPTURE_INVALIDATED"


@pytest.mark.parametrize(
    ("capture_mode", "thread_mode", "elsewhere", "allowed"),
    [
        (GLOBAL, GLOBAL, False, False),
        (GLOBAL, GLOBAL, True, False),
        (GLOBAL, THREAD_LOCAL, True, True),
        (GLOBAL, RELAXED, False, True),
        (THREAD_LOCAL, GLOBAL, False, False),
        (THREAD_LOCAL, GLOBAL, True, True),
        (RELAXED, GLOBAL, False, True),
    ],
)
def test_allocation_during_capture(card, capture_mode, thread_mode, elsewhere, allowed):
    context, mode = current_context(card), c_uint(thread_mode)

    def allocate():
        card.status("cuCtxSetCurrent", context)
        card.status("cuThreadExchangeStreamCaptureMode", byref(mode))
        status = card.status("cuMemAlloc_v2", byref(c_uint64()), 4)
        card.status("cuThreadExchangeStreamCaptureMode", byref(mode))
        return status

    assert card.status("cuStreamBeginCapture_v2", card.stream, capture_mode) is None
    statuses = in_thread(allocate) if elsewhere else allocate(), end_capture(card, card.stream)
    refused = "STREAM_CAPTURE_UNSUPPORTED", "STREAM_CAPTURE_INVALIDATED"
    assert statuses == ((None, None) if allowed else refused)


@pytest.mark.parametrize("joins", [False, True])
def test_a_forked_capture_must_join(card, joins):
    buffer, event = card.allocate(4), card.make("cuEventCreate", 0)
    fork = card.make("cuStreamCreate", 1)
    card.status("cuStreamBeginCapture_v2", card.stream, GLOBAL)
    card.status("cuEventRecord", event, card.stream)
    card.status("cuStreamWaitEvent", fork, event, 0)
    card.status("cuMemsetD8Async", buffer, 0, 4, fork)
    if joins:
        card.status("cuEventRecord", event, fork)
        card.status("cuStreamWaitEvent", card.stream, event, 0)
    assert end_capture(card, fork) == "STREAM_CAPTURE_UNMATCHED"
    assert end_capture(card, card.stream) == (None if joins else "STREAM_CAPTURE_UNJOINED")


@pytest.mark.parametrize(
    ("name", "export"),
    [("cuMemAlloc", "cuMemAlloc_v2"), ("cuCtxCreate", "cuCtxCreate_v4"), ("cuInit", "cuInit")],
)
def test_entry_points(card, name, export):
    address = c_uint64()
    arguments = name.encode(), byref(address), 13000, 0, None
    assert card.status("cuGetProcAddress_v2", *arguments) is None
    assert address.value == card.address_of(export)


@pytest.mark.parametrize(
    ("variables", "output"),
    [
        ({}, "0 132"),
        ({"GPUFUSE_SIM_ARCH": "sm_80"}, "0 108"),
        ({"GPUFUSE_SIM_ARCH": "sm_90a", "GPUFUSE_SIM_SMS": "3"}, "0 3"),
        ({"GPUFUSE_SIM_ARCH": "sm_70"}, "1 0"),
        ({"GPUFUSE_SIM_SEED": "many"}, "1 0"),
    ],
)
def test_environment(variables, output):
    script = (
        f"import ctypes as c; d = c.CDLL({str(SIMULATOR)!r}); n = c.c_int(); status = d.cuInit(0);"
        "d.cuDeviceGetAttribute(c.byref(n), 16, 0); print(status, n.value)"
    )
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GPUFUSE_SIM_")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=inherited | variables)
    assert printed.decode().strip() == output


def test_a_long_job_is_announced(card, capfd):
    card.configure(progress=1)
    card.handle.gpufuseSimAnnounceWork(ctypes.c_double(2e9), ctypes.c_double(6e6))
    assert capfd.readouterr().err == ""
    card.handle.gpufuseSimAnnounceWork(ctypes.c_double(2 * 32768**3), ctypes.c_double(6e9))
    assert "will take roughly 6.5 hours" in capfd.readouterr().err
