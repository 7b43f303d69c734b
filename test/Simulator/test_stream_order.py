"""Work in two streams that nothing orders is a finding, though it ran in the right order."""

import ctypes
from ctypes import byref

import pytest
from harness import make_ptx

from utils.harness.binding import CallError

WRITE = make_ptx("st.global.u32 [%gt], %t;")
READ = make_ptx("ld.global.u32 %r0, [%gt];")
LEGACY, BLOCKING, NON_BLOCKING = None, 0, 1
FINDING = "stream order: .* in another stream may still be using it"


def make_stream(card, flags):
    return 0 if flags is LEGACY else card.make("cuStreamCreate", flags)


def start(card, stream, ptx, buffer):
    card.stream = stream
    card.start(card.load(ptx), buffer)


def record(card, stream):
    card.stream = stream
    return card.record_event()


def wait_in_stream(card, first, second):
    assert card.status("cuStreamWaitEvent", second, record(card, first), 0) is None


def wait_through_a_third(card, first, second):
    third = make_stream(card, NON_BLOCKING)
    wait_in_stream(card, first, third)
    wait_in_stream(card, third, second)


WAITS = {
    "event": wait_in_stream,
    "two events": wait_through_a_third,
    "stream": lambda card, first, _: card.status("cuStreamSynchronize", first),
    "host event": lambda card, first, _: card.status("cuEventSynchronize", record(card, first)),
    "context": lambda card, first, _: card.synchronize(),
    "copy": lambda card, first, _: card.status(
        "cuMemcpyDtoHAsync_v2", ctypes.create_string_buffer(4), card.allocate(4), 4, first
    ),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_orders_two_streams(card, wait):
    first, second = (make_stream(card, NON_BLOCKING) for _ in range(2))
    buffer = card.allocate(128)
    start(card, first, WRITE, buffer)
    WAITS[wait](card, first, second)
    start(card, second, READ, buffer)
    # The wait went one way only.
    with pytest.raises(CallError, match=FINDING):
        start(card, first, WRITE, buffer)


@pytest.mark.parametrize(
    ("flags", "kernels", "offset", "races"),
    [
        ((NON_BLOCKING, NON_BLOCKING), (WRITE, READ), 0, True),
        ((NON_BLOCKING, NON_BLOCKING), (READ, WRITE), 0, True),
        ((NON_BLOCKING, NON_BLOCKING), (WRITE, WRITE), 124, True),
        ((NON_BLOCKING, NON_BLOCKING), (WRITE, WRITE), 128, False),
        ((NON_BLOCKING, NON_BLOCKING), (READ, READ), 0, False),
        ((BLOCKING, BLOCKING), (WRITE, READ), 0, True),
        ((BLOCKING, LEGACY), (WRITE, READ), 0, False),
        ((LEGACY, BLOCKING), (WRITE, READ), 0, False),
        ((LEGACY, NON_BLOCKING), (WRITE, READ), 0, True),
        ((NON_BLOCKING, LEGACY), (WRITE, READ), 0, True),
    ],
)
def test_streams_with_no_wait(card, flags, kernels, offset, races):
    first, second = (make_stream(card, each) for each in flags)
    buffer = card.allocate(256)
    start(card, first, kernels[0], buffer)
    if races:
        with pytest.raises(CallError, match=FINDING):
            start(card, second, kernels[1], buffer + offset)
    else:
        start(card, second, kernels[1], buffer + offset)


def test_an_event_covers_only_what_came_before_it(card):
    first, second = (make_stream(card, NON_BLOCKING) for _ in range(2))
    buffer = card.allocate(128)
    wait_in_stream(card, first, second)
    start(card, first, WRITE, buffer)
    with pytest.raises(CallError, match=FINDING):
        start(card, second, READ, buffer)


def test_a_copy_from_pageable_memory_may_return_before_it_arrives(card):
    buffer = card.allocate(8192)
    card.call("cuMemcpyHtoD_v2", buffer, bytes(8192), 8192)
    with pytest.raises(CallError, match="while a copy in another stream"):
        start(card, card.stream, READ, buffer + 4096)


def test_a_copy_to_the_host_does_not_wait_for_other_streams(card):
    buffer = card.allocate(128)
    card.fill(buffer, 0, 128)
    with pytest.raises(CallError, match=r"a copy uses .* while a fill"):
        card.call("cuMemcpyDtoH_v2", ctypes.create_string_buffer(4), buffer, 4)


@pytest.mark.parametrize("waits", [True, False])
def test_branches_of_a_graph(card, waits):
    origin, branch = card.stream, make_stream(card, NON_BLOCKING)
    buffer, write, read = card.allocate(128), card.load(WRITE), card.load(READ)

    def enqueue():
        wait_in_stream(card, origin, branch)
        card.start(write, buffer)
        if waits:
            wait_in_stream(card, origin, branch)
        card.stream = branch
        card.start(read, buffer)
        wait_in_stream(card, branch, origin)
        card.stream = origin

    replay = card.capture(enqueue)
    if waits:
        replay()
        card.stream = branch
    with pytest.raises(CallError, match=FINDING):
        replay()


def test_an_event_has_no_time_until_the_host_has_waited(card):
    before = card.record_event()
    card.fill(card.allocate(4), 0, 4)
    after, time = card.record_event(), ctypes.c_float()
    assert card.status("cuEventElapsedTime_v2", byref(time), before, after) == "NOT_READY"
    card.synchronize()
    assert card.status("cuEventElapsedTime_v2", byref(time), before, after) is None
