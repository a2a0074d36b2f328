"""The one way in which kernels are declared."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])


# The folders that hold kernels, or row functions that are compiled into them.
_KERNEL_FOLDERS = ("numerics", "models/families")


@cache
def _source_digest() -> str:
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    for folder in _KERNEL_FOLDERS:
        for file in sorted((package / folder).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, except that a full disk or a file cut short costs a compilation and not the fit."""

    _FAULTS = (OSError, EOFError, UnpicklingError)

    def _index_key(self, *arguments: Any) -> Any:
        # numba looks only at a kernel's own file, so after an upgrade it could keep an older callee.
        return *super()._index_key(*arguments), _source_digest()

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(*self._FAULTS):
            return super().load_overload(*arguments)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if any(map(_has_outside_class, compiled.signature.args)):
            return  # The digest does not cover its code, and a process that cannot import it could not read the cache.
        try:
            super().save_overload(signature, compiled)
        except self._FAULTS:
            with suppress(OSError):
                self.flush()  # The index is written first, and may now name an older kernel's file.


def _has_outside_class(argument: Any) -> bool:
    """Whether a numba type holds a named tuple from another package, such as the kind of a family defined there."""
    if not isinstance(argument, numba.types.BaseNamedTuple):
        return False
    return not argument.instance_class.__module__.startswith("logitlab.") or any(
        map(_has_outside_class, argument.types)
    )


def _declare(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    try:
        compiled._cache = _Cache(function)  # As enable_caching() does with numba's own class.
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        _CompileNotice.message = (
            "logitlab: compiling its kernels. Set NUMBA_CACHE_DIR to a writable folder to keep them."
        )
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compile a loop. Its sums may be reordered, which lets them vectorize."""
    return _declare(function, fastmath={"contract", "reassoc"})


def step(function: F) -> F:
    """Like `kernel`, for a loop that only other kernels call. It compiles faster."""
    return _declare(function, fastmath={"contract", "reassoc"}, no_cpython_wrapper=True)


def scalar(function: F) -> F:
    """Compile arithmetic on single numbers into the kernels that call it, in the order written."""
    return _declare(function, no_cpython_wrapper=True, **_SCALAR)


_SCALAR = {"fastmath": {"contract"}, "forceinline": True}


def scalar_by_type(stand_in: Callable[..., Any], functions: Mapping[type, Callable[..., Any]]) -> None:
    """Let kernels call `stand_in`, and compile in its place the scalar function for the class of its first argument."""

    def choose(kind: Any, eta: Any, row: Any) -> Callable[..., Any]:
        return functions[kind.instance_class]

    overload(stand_in, jit_options={"error_model": "numpy", **_SCALAR}, strict=False)(choose)


def for_arguments(compiled: F, *arguments: Any) -> F:
    """A kernel that takes only arguments of these types. Its calls are quicker, since it does not look at them."""
    return cast(F, cast(Any, compiled).compile(tuple(map(numba.typeof, arguments))))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause when the first kernel of a process is not in the cache."""

    message = "logitlab: compiling its kernels for this computer. This happens once."

    def on_start(self, event: Any) -> None:
        if self.message and event.data["dispatcher"].py_func.__module__.startswith("logitlab."):
            print(self.message, file=sys.stderr, flush=True)
            self.message = ""

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


# A literal argument would make numba compile its callee once more, for that value alone. These make variables.
as_number: Any = np.intp
as_flag: Any = np.bool_
