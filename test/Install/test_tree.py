"""What `cmake --install` gives, after it has been moved."""

import re
import shutil

import pytest

from utils.harness.paths import BUILD, ROOT
from utils.harness.wheels import find_outside_libraries, run

DENSE = ROOT / "examples/c/dense.mlir"


@pytest.fixture(scope="module")
def tree():
    # A fixed place, so that the compiler cache serves the examples.
    folder = BUILD / "test/Install/tree"
    shutil.rmtree(folder, ignore_errors=True)
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def build_example(source, tree):
    cache = (BUILD / "CMakeCache.txt").read_text()
    compilers = re.findall(r"^CMAKE_(?:C|CXX)_COMPILER:.*", cache, re.M)
    settings = [*compilers, f"CMAKE_PREFIX_PATH={tree}"]
    if shutil.which("ccache"):
        settings.append("CMAKE_CXX_COMPILER_LAUNCHER=ccache")
    folder = tree.with_name(source.replace("/", "-"))
    run(
        "cmake",
        "-GNinja",
        "-S",
        ROOT / source,
        "-B",
        folder,
        *(f"-D{s}" for s in settings),
    )
    run("cmake", "--build", folder)
    return folder


def test_it_stands_alone(tree):
    assert not find_outside_libraries(tree)
    for file in tree.glob("lib/cmake/gpufuse/*"):
        assert str(ROOT) not in file.read_text()


@pytest.mark.parametrize("library", ["runtime", "compiler"])
def test_only_the_c_api_is_exported(tree, library):
    header = (tree / f"include/gpufuse/CAPI/{library.title()}.h").read_text()
    symbols = run(
        "nm", "--dynamic", "--defined-only", "--just-symbols", tree / f"lib/libgpufuse-{library}.so"
    ).split()
    assert set(symbols) == set(re.findall(r"\b(gpufuse[A-Z]\w+)\(", header))


@pytest.mark.parametrize("source", ["examples/c", "test/Released/Inputs/c"])
def test_c_example_needs_only_the_runtime(tree, tmp_path, source):
    run(tree / "bin/gpufuse", "compile", DENSE, "-o", tmp_path / "dense.gpf")
    example = build_example(source, tree) / "dense"
    trace = tmp_path / "trace"
    output = run(
        "env", "LD_DEBUG=files", f"LD_DEBUG_OUTPUT={trace}", example, tmp_path / "dense.gpf"
    )
    assert output == "f32[s0, 32]: 0 of 160 elements are wrong\n"

    loaded = "".join(file.read_text() for file in tmp_path.glob("trace.*"))
    assert "libgpufuse-runtime" in loaded
    assert not re.search("libgpufuse-compiler|libMLIR|libLLVM|nvrtc|cupti|sqlite", loaded)
    runtime = [tree / "lib/libgpufuse-runtime.so", *tree.glob("lib/gpufuse/libabsl*")]
    assert sum(file.stat().st_size for file in {f.resolve() for f in runtime}) < 2_000_000


def test_another_compiler_links_the_passes(tree):
    assert "gpufuse.kernel" in run(build_example("examples/passes", tree) / "fuse", DENSE)
