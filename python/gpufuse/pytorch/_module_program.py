"""A compiled module: how a call reaches its kernels from eager code, autograd and torch.compile."""

from __future__ import annotations

import os
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _native
from .._options import Options
from .._program import Device, Program
from .._tensors import run
from ._gradients import Gradients, Tensors
from ._interface import Interface
from ._op import LISTENERS, REGIONS, region_op
from ._recipe import Recipe
from ._whole import Function

_KEYWORDS = "out", "workspace", "stream"
#: A traced graph can name a program only by a string.
_PROGRAMS: weakref.WeakValueDictionary[str, ModuleProgram] = weakref.WeakValueDictionary()


class _Differentiable(torch.autograd.Function):
    """Takes a program's arguments, and then the constants of its backward pass."""

    @staticmethod
    def forward(context: Any, program: ModuleProgram, *tensors: torch.Tensor) -> Any:
        context.program = program
        context.save_for_backward(*tensors)
        return tuple(region_op(program.key, tensors[: program.num_tensors]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *tangents: torch.Tensor) -> Any:
        needs = context.needs_input_grad[1:]
        positions, key = context.program.find_backward(needs)
        floats = [x for x in tangents if x is not None and x.is_floating_point()]
        found = region_op(key, [*context.saved_tensors, *floats]) if positions else []
        gradients = dict(zip(positions, found, strict=True))
        return None, *map(gradients.get, range(len(needs)))


@torch.compiler.allow_in_graph
def _run_with_gradients(handle: str, *tensors: torch.Tensor) -> Any:
    return _Differentiable.apply(_PROGRAMS[handle], *tensors)


class ModuleProgram(Program):
    """Takes and returns what the module does. It reads the module's own parameters."""

    def __init__(
        self,
        interface: Interface,
        parameters: dict[str, torch.Tensor],
        forward: Function,
        backward: Gradients | str,
        place: torch.device,
        native: _native.Program,
        device: Device,
        options: Options,
    ) -> None:
        super().__init__(native)
        #: The parameters, buffers and constants that it reads, by name.
        self.parameters = parameters
        self._names = [spec.name for spec in self.arguments]
        self.num_tensors = len(self.arguments)
        self.arguments = self.arguments[: self.num_tensors - len(parameters)]
        self._interface = interface
        self._keywords = [name for name in _KEYWORDS if name not in interface.names]
        self._backward = backward
        self._constants = [] if isinstance(backward, str) else backward.constants
        self._backward_keys: dict[tuple[int, ...], str] = {}
        rebuild = None if interface.returned.is_plain else interface.returned.rebuild
        self._warm = _native.WarmCalls(
            native, parameters, tuple(self._constants), interface.updated, rebuild
        )

        def make_recipe(function: Function, options: Options) -> Recipe:
            return Recipe(function.mlir, options, device, place, function.results, {}, {})

        self._make_recipe = make_recipe
        self._options = options
        self.key = REGIONS.add(make_recipe(forward, options), Program(native))
        self._handle = uuid.uuid4().hex
        _PROGRAMS[self._handle] = self

    def find_backward(self, needs: Sequence[bool]) -> tuple[tuple[int, ...], str]:
        """The arguments that get a gradient, and the key of the region that computes those."""
        if isinstance(self._backward, str):
            raise _native.Error(f"the program has no derivative: {self._backward}")
        if any(needs[self.num_tensors :]) or any(needs[i] for i in self._backward.captured):
            raise _native.Error(
                "the program has no derivative for a tensor that is neither an argument nor a"
                " parameter of the compiled module. Pass it in, or detach it"
            )
        positions = tuple(i for i, node in enumerate(self._backward.results) if node and needs[i])
        if positions and positions not in self._backward_keys:
            function = self._backward.translate(positions, self._names)
            # A forced configuration names kernels of the forward pass.
            options: Options = {**self._options, "config": (), "fast_accum": function.fast_accum}
            self._backward_keys[positions] = self._make_recipe(function, options).to_key()
        return positions, self._backward_keys.get(positions, "")

    def _list_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return *self._interface.list_tensors(args, kwargs), *self.parameters.values()

    def _list_results(self, tensors: tuple[Any, ...], out: Any) -> tuple[Any, ...]:
        """The tensors that the program writes: those that are returned, and then the arguments that
        are updated."""
        returned = self._interface.returned
        if out is None:
            pairs = zip(self._native.result_shapes(tensors), returned.dtypes, strict=False)
            results = [tensors[0].new_empty(shape, dtype=dtype) for shape, dtype in pairs]
        else:
            results = returned.list_tensors(out)
        return *results, *[tensors[i] for i in self._interface.updated]

    def _take_keywords(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Removes and returns `out`, `workspace` and `stream`, unless the module has arguments of
        the same names."""
        return {name: kwargs.pop(name) for name in self._keywords if name in kwargs}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling() and not LISTENERS:
            returned = self._warm.run_with_keywords(args, kwargs)
            if returned is not NotImplemented:
                return returned
        return self._check_and_run(args, kwargs)

    def _check_and_run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        interface = self._interface
        own = self._take_keywords(kwargs) if kwargs else {}
        tensors = self._list_tensors(args, kwargs)
        if interface.updated:
            interface.check_updates(tensors, self._names)
        is_tracked = torch.is_grad_enabled() and any(
            x.requires_grad for x in (*tensors, *self._constants)
        )
        if is_compiling() or (is_tracked and not own and not interface.updated):
            if own:
                raise TypeError(f"a traced call of a program cannot take {next(iter(own))}=")
            return interface.returned.rebuild(self._run_as_op(tensors, is_tracked))
        out, workspace, stream = map(own.get, _KEYWORDS)
        results = self._list_results(tensors, out)
        for calls in LISTENERS:
            calls.append((REGIONS[self.key].recipe, [x.shape for x in tensors]))
        run(self._native, tensors, results, workspace, stream)
        if interface.takes_only_tensors and not kwargs:
            self._warm.remember(args, out, workspace, stream, results)
        return interface.returned.rebuild(results)

    def _run_as_op(self, tensors: Tensors, is_tracked: bool) -> Tensors:
        if is_tracked:
            results: Tensors = _run_with_gradients(self._handle, *tensors, *self._constants)
        else:
            results = region_op(self.key, list(tensors))
        updated = self._interface.updated
        for position, new in zip(updated, results[len(results) - len(updated) :], strict=True):
            tensors[position].copy_(new)
        return results

    def result_shapes(self, *args: Any, **kwargs: Any) -> list[tuple[int, ...]]:
        return super().result_shapes(*self._list_tensors(args, kwargs))

    def workspace_bytes(self, *args: Any, **kwargs: Any) -> int:
        out = self._take_keywords(kwargs).get("out")
        tensors = self._list_tensors(args, kwargs)
        return self._native.workspace_bytes(tensors, self._list_results(tensors, out))

    def _store_parameters(self) -> _native.Program:
        """The program with the parameters' present values as constants. A buffer that the module
        updates stays an argument."""
        stored = {
            position: x.detach().resolve_neg().contiguous().cpu()
            for position, x in enumerate(self.parameters.values(), len(self.arguments))
            if position not in self._interface.updated
        }
        return self._native.store_arguments(list(stored), tuple(stored.values()))

    def save(self, path: str | os.PathLike[str], *, store_parameters: bool = True) -> None:
        """Writes a .gpf file that holds the parameters' present values. If it is not to store them,
        they are its last arguments, under their names."""
        (self._store_parameters() if store_parameters else self._native).save(os.fsencode(path))

    def __bytes__(self) -> bytes:
        return self._store_parameters().serialize()
