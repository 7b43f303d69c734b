"""JAX functions as sources."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gpufuse


def block(params, x):
    y = x + jax.nn.gelu(x @ params["w"] + params["b"])
    return {"sum": y, "norm": y * jax.lax.rsqrt(jnp.mean(y * y, -1, keepdims=True) + 1e-6)}


def draw(seed):
    rng = np.random.default_rng(seed)
    w, b, x = (jnp.asarray(rng.normal(size=s), jnp.float32) for s in [(48, 48), (48,), (9, 48)])
    return {"w": w / 7, "b": b, "unused": b}, x


def test_pytrees_in_and_out():
    program = gpufuse.compile(block, *draw(0), device="sim")
    results = [program(*draw(seed)) for seed in (1, 2)]
    for seed, result in enumerate(results, 1):
        expected = jax.jit(block)(*draw(seed))
        assert result.keys() == expected.keys()
        for name, array in result.items():
            assert isinstance(array, jax.Array)
            np.testing.assert_allclose(array, expected[name], atol=1e-5)

    with pytest.raises(TypeError, match="inside jit"):
        jax.jit(program)(*draw(0))
    assert len(gpufuse.explain(block, *draw(0), json=True)["launches"]) == 1


def test_bfloat16_constants_and_scalar_results():
    w = jnp.asarray(np.arange(16 * 8).reshape(16, 8) % 5, jnp.bfloat16)
    shape = jax.ShapeDtypeStruct((4, 16), jnp.bfloat16)
    program = gpufuse.compile(lambda x: (x @ w).max(), shape, device="sim")
    ones, twos = (program(jnp.full(shape.shape, n, shape.dtype)) for n in (1, 2))
    assert (ones.dtype, ones, twos) == (jnp.bfloat16, w.sum(0).max(), 2 * w.sum(0).max())


def test_a_loop_is_refused_with_its_location():
    def power(x):
        return jax.lax.while_loop(lambda y: y[0, 0] < 9, lambda y: y @ x, x)

    with pytest.raises(gpufuse.Error, match=r"test_jax\.py"):
        gpufuse.compile(power, jnp.ones((8, 8)))
