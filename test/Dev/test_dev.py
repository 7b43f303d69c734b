"""The dev script's messages, and what the lint cache takes for a change."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def test_an_unknown_system_gets_a_list(tmp_path):
    for tool in ("cat", "dirname", "realpath"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    command = [shutil.which("bash"), ROOT / "dev", "demo"]
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "no apt-get" in result.stderr and "libmlir-22-dev" in result.stderr


def test_an_unknown_command_is_refused():
    result = subprocess.run([ROOT / "dev", "tset"], capture_output=True, text=True)
    assert result.returncode == 1 and "no command 'tset'" in result.stderr


FILES = {
    ".clang-tidy": "",
    "lib/A.cpp": '#include "Near.h"\n#include <vector>\n',
    "lib/Near.h": '#include "far/Far.h"\n',
    "include/far/Far.h": '#include "far/Generated.inc"\n',
    "build/include/far/Generated.inc": "",
    "include/far/Unused.h": "",
}


def tidy_digest(root, edited=None, flags=""):
    source = root / "lib/A.cpp"
    command = f"c++ -I{root}/include -isystem {root}/build/include {flags} -c {source}"
    files = FILES | {
        ".ci/lint.py": (ROOT / ".ci/lint.py").read_text(),
        "build/compile_commands.json": json.dumps([{"file": str(source), "command": command}]),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "// edited" * (name == edited))
    spec = importlib.util.spec_from_file_location("lint", root / ".ci/lint.py")
    lint = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lint)
    lint.tool_version = lambda tool: b"22"
    (check,) = lint.tidy_checks([source])
    return check.digest()


@pytest.mark.parametrize("edited", [None, *FILES])
def test_lint_repeats_exactly_when_an_input_changed(tmp_path, edited):
    same = tidy_digest(tmp_path / "one") == tidy_digest(tmp_path / "two", edited)
    assert same == (edited in (None, "include/far/Unused.h"))


def test_lint_repeats_when_the_flags_changed(tmp_path):
    assert tidy_digest(tmp_path) != tidy_digest(tmp_path, flags="-DNEW")
