"""Run the gpufuse commands that the manual shows, and follow its links.

Each page's commands run in order in a fresh folder, which holds the example MLP as
model.mlir and links to the repository's folders. A block that cannot run here
follows a line `<!-- not run: REASON -->`.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["GPUFUSE_BUILD_DIR"])
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])

BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(\w+=\S+ )*(build/bin/)?gpufuse(-opt)? ")


def find_commands(text):
    """The gpufuse commands of sh blocks, and those after a prompt in any block."""
    for excuse, language, body in BLOCK.findall(text):
        for line in [] if excuse else body.replace("\\\n", " ").splitlines():
            command = line.removeprefix("$ ")
            if (language in ("sh", "bash") or command != line) and COMMAND.match(command):
                yield command


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_commands_are_found():
    text = (
        "```sh\ncd x\ngpufuse run \\\na\n```\n"
        "```console\n$ A=1 gpufuse-opt b\ngpufuse printed this\n```\n"
        "<!-- not run: needs a GPU -->\n```sh\ngpufuse run c\n```\n"
    )
    assert list(find_commands(text)) == ["gpufuse run  a", "A=1 gpufuse-opt b"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(find_commands(page.read_text()))], ids=lambda p: p.name
)
def test_commands_succeed(page, tmp_path):
    shutil.copy(ROOT / "examples/mlp/model.mlir", tmp_path)
    (tmp_path / "build").symlink_to(BUILD)
    for folder in ("benchmarks", "examples", "test"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = os.environ | {"PATH": f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    for command in find_commands(page.read_text()):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr.decode(errors='replace')}"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken.append(link)
    assert not broken
