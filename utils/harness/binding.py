"""Calls into C libraries whose signatures are declared in a table.

test/Benchmarks/test_bindings.py compiles each table against the library's header.
"""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

# The argument types of each function. All of them return a status, 0 for success.
Signatures = Mapping[str, Sequence[Any]]


class CallError(RuntimeError):
    def __init__(self, function: str, status: int, text: str) -> None:
        super().__init__(f"{function} failed: {text}")
        self.status = status


class Library:
    status_type: Any = ctypes.c_int

    def __init__(self, path: str, signatures: Signatures) -> None:
        self.handle = ctypes.CDLL(path)
        self._signatures = signatures

    def describe(self, status: int) -> str:
        return f"status {status}"

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.handle, name)
        function.argtypes, function.restype = self._signatures[name], self.status_type
        if len(arguments) != len(function.argtypes):
            raise TypeError(f"{name} takes {len(function.argtypes)} arguments")
        if status := function(*arguments):
            raise CallError(name, status, self.describe(status))

    def create(self, name: str, *arguments: object, kind: Any = ctypes.c_void_p) -> Any:
        """Calls a function whose first argument receives its result."""
        result = kind()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def address_of(self, name: str) -> int | None:
        return ctypes.cast(getattr(self.handle, name), ctypes.c_void_p).value
