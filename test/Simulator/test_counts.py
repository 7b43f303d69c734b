"""The counts of a launch, on access patterns that can be worked out by hand."""

import numpy as np
import pytest
from harness import make_ptx


@pytest.mark.parametrize(
    ("stride", "offset", "distinct", "sectors"),
    [(4, 0, 128, 4), (4, 4, 128, 5), (0, 0, 4, 1), (8, 0, 128, 8), (-64, 2048, 128, 32)],
)
def test_global_traffic(card, stride, offset, distinct, sectors):
    card.run(f"mad.wide.s32 %d0, %t, {stride}, %g; ld.u32 %r0, [%d0 + {offset}];", blocks=3)
    loads = card.last_launch().globalLoads
    assert (loads.requestedBytes, loads.distinctBytes) == (3 * 128, distinct)
    assert (loads.sectors, loads.sectorBytesUsed) == (3 * sectors, 3 * distinct)
    assert card.last_launch().globalStores.requestedBytes == 0


WORD = "ld.shared.u32 %r0"
VECTOR = "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}"
MATRICES = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}"


@pytest.mark.parametrize(
    ("load", "stride", "wavefronts", "conflicts"),
    [
        (WORD, 4, 1, 0),
        (WORD, 0, 1, 0),
        (WORD, 8, 2, 1),
        (WORD, 128, 32, 31),
        (WORD, 132, 1, 0),
        ("ld.shared.u16 %h0", 2, 1, 0),
        (VECTOR, 16, 4, 0),
        (VECTOR, 32, 8, 4),
        (MATRICES, 128, 32, 28),
        (MATRICES, 144, 4, 0),
    ],
)
def test_bank_conflicts(card, load, stride, wavefronts, conflicts):
    card.run(f"mad.lo.u32 %r9, %t, {stride}, %s; {load}, [%r9];")
    launch = card.last_launch()
    assert (launch.sharedWavefronts, launch.sharedBankConflicts) == (wavefronts, conflicts)


def test_instructions_by_class(card):
    body = "add.f32 %r0, %r0, %r0; ex2.approx.f32 %r0, %r0; bar.sync 0; @%warp0 st.u32 [%gt], %r0;"
    card.run(body, threads=64, blocks=1)
    counts = card.last_launch().instructions
    assert (counts.floatingPoint, counts.special, counts.synchronization) == (2, 2, 2)
    assert (counts.globalMemory, counts.tensorCore, counts.control) == (1, 0, 2)
    assert card.last_launch().kernel == b"test"
    assert card.take_forms() == {"barrier.sync"}


def test_last_blocks_reach_the_end_of_a_huge_tensor(card):
    blocks, block_bytes = 2**26, 128
    card.configure(lastBlocks=2)
    buffer = card.allocate(blocks * block_bytes)
    body = f"mad.wide.u32 %d0, %b, {block_bytes}, %gt; st.global.u32 [%d0], %b;"
    card.start(card.load(make_ptx(body)), buffer, blocks=blocks)
    tail = card.download(buffer + (blocks - 3) * block_bytes, 3 * block_bytes)
    assert list(np.frombuffer(tail, np.int32)[::32]) == [-1, blocks - 2, blocks - 1]
    card.free(buffer)
