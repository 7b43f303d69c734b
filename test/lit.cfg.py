# ruff: noqa: F821
"""Configuration of the lit suite. lit supplies `config`."""

import os

import lit.formats

config.name = "gpufuse"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.source_root, "test")
config.test_exec_root = os.path.join(config.build_root, "test")

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(config.build_root, "bin"),
        os.path.join(config.build_root, "test", "bin"),
        os.path.join(config.llvm_root, "bin"),
        os.environ["PATH"],
    ]
)
for name in ("HOME", "XDG_CACHE_HOME", "GPUFUSE_CACHE_DIR", "CUDA_HOME"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions += [
    ("%python", config.python),
    ("%venv_python", config.test_python),
    ("%root", config.source_root),
    ("%build", config.build_root),
]
