"""Lets the ranks of one job take the same decisions, through a file beside their tuning cache."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Callable


def decide_once(
    cache: str | os.PathLike[str], key: str, decide: Callable[[], str | None]
) -> str | None:
    """The first process to ask calls `decide`. The others wait, and get its answer."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(f"{os.fspath(cache)}.races", "a+", errors="replace"))
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            # A deployed cache may be read-only.
            return decide()
        file.seek(0)
        for line in file:
            # A process may have died while it wrote.
            with contextlib.suppress(ValueError, TypeError, KeyError):
                record = json.loads(line)
                if record["region"] == key:
                    declined: str | None = record["declined"]
                    return declined
        answer = decide()
        file.write("\n" + json.dumps({"region": key, "declined": answer}))
        return answer
