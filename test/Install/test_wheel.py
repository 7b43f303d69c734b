"""The wheel, installed outside the checkout. `./dev bench installs` also tries a git URL."""

from benchmarks import installs


def test_wheel(tmp_path):
    wheel = installs.build_wheel(tmp_path)
    assert wheel.stat().st_size < installs.MAX_WHEEL_BYTES
    environment = installs.install(wheel, tmp_path)
    installs.check(environment)

    script = "from importlib.metadata import *; print(*entry_points(group='torch_dynamo_backends'))"
    assert "gpufuse.pytorch:backend" in installs.run(environment / "bin/python", "-c", script)
    assert list(environment.glob("lib/*/site-packages/gpufuse/py.typed"))
