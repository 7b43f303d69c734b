"""What the calibration on peers' kernels does not pin down in TMA and the tensor cores."""

import numpy as np
import pytest

FLOAT32, UINT32 = 7, 2
SWIZZLES = {16: 0, 32: 1, 64: 2, 128: 3}

LOAD = """
    @%first mbarrier.init.shared.b64 [bar], 1;
    bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {bytes};
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
        [%s], [%map, {{{x}, {y}}}], [bar];
    wait bar 0;
    ld.shared.u32 %r0, [%st];
    st.global.u32 [%gt], %r0;"""


@pytest.mark.parametrize("span", SWIZZLES)
def test_load_swizzles_and_fills_with_zero(card, span):
    tensor = np.arange(1, 1025, dtype=np.uint32).reshape(32, 32)
    width, rows = span // 4, 16

    def describe(address):
        return card.encode_tensor_map(
            address, UINT32, (30, 32), (128,), (width, rows), SWIZZLES[span]
        )

    body = LOAD.format(bytes=span * rows, x=32 - width, y=-2)
    result = card.run(body, tensor, describe=describe, threads=width * rows)
    box = np.pad(tensor[: rows - 2, 32 - width : 30], ((2, 0), (0, 2))).reshape(-1, 4)
    chunks = np.arange(len(box))
    expected = box[chunks ^ (chunks // 8 % (span // 16))]
    np.testing.assert_array_equal(result.ravel()[: box.size], expected.ravel())


@pytest.mark.parametrize(("operation", "value"), [("", 2), ("reduce.", 3)])
def test_store_is_clipped_to_whole_chunks(card, operation, value):
    modifiers = "tensor.2d.global.shared::cta" + (".add" if operation else "")
    body = f"""
        st.shared.f32 [%st], 2.0;
        fence.proxy.async;
        bar.sync 0;
        @%first cp.{operation}async.bulk.{modifiers}.bulk_group [%map, {{4, 6}}], [%s];
        cp.async.bulk.commit_group;
        cp.async.bulk.wait_group 0;"""

    def describe(address):
        return card.encode_tensor_map(address, FLOAT32, (7, 8), (64,), (8, 4), 0)

    expected = np.ones((16, 16), np.float32)
    result = card.run(body, expected, describe=describe)
    expected[6:8, 4:8] = value
    np.testing.assert_array_equal(result, expected)


def test_cp_async_fills_with_zero(card):
    body = """
        cp.async.cg.shared.global [%s], [%g], 16, 6;
        cp.async.wait_all;
        ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%s];
        st.global.v4.u32 [%g], {%r0, %r1, %r2, %r3};"""
    assert list(card.run(body, np.ones(16, np.uint8), threads=1)) == [1] * 6 + [0] * 10


@pytest.mark.parametrize(("addend", "steps"), [(0x0001, 0), (0x8001, -1)])
def test_sums_truncate(card, addend, steps):
    # The products come to half a step of C. Rounding to even would go up, or down.
    body = f"""
        mov.b32 %r0, 0f41000001;
        mov.b32 %r4, 0x3c00;
        mov.b32 %r5, {addend};
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
            {{%r8, %r9, %r10, %r11}}, {{%r4, %r4, %r4, %r4}}, {{%r5, %r5}}, {{%r0, %r0, %r0, %r0}};
        st.global.u32 [%gt], %r8;"""
    assert set(card.run(body)[:32]) == {0x41000001 + steps}


@pytest.mark.parametrize(
    ("shape", "element", "expected"),
    [
        # 32 products of 1 are lost against 2^20 in 13 fraction bits.
        ("k32.f32.e4m3.e4m3", 0x38383838, 2**20),
        ("k16.f32.f16.f16", 0x3C003C00, 2**20 + 16),
        # The 13 low bits of a tf32 are dropped, not rounded.
        ("k8.f32.tf32.tf32", 0x3F801FFF, 2**20 + 8),
    ],
)
def test_wgmma_precision(card, shape, element, expected):
    body = f"""
        mov.b32 %r4, {element};
        st.shared.u32 [%st], %r4;
        fence.proxy.async;
        bar.sync 0;
        mov.b32 %r0, 0f49800000;
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8{shape} {{%r0, %r1, %r2, %r3}}, {{%r4, %r4, %r4, %r4}},
            0x1000080040, 1, 1, 1{", 0" if "f16" in shape else ""};
        wgmma.commit_group.sync.aligned;
        wgmma.wait_group.sync.aligned 0;
        st.global.u32 [%gt], %r0;"""
    assert set(card.run(body, np.zeros(128, np.float32), threads=128)) == {expected}
    assert f"wgmma.mma_async.sync.aligned.m64nN{shape} a=registers b=k/none" in card.take_forms()
    depth = int(shape[1:].split(".")[0])
    assert card.last_launch().tensorFlops == 2 * 64 * 8 * depth
