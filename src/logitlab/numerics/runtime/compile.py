"""The one way in which kernels are declared."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])

# Tables of functions that are compiled into a kernel according to the classes of its arguments.
_CHOSEN_BY_CLASS: list[Mapping[type, Callable[..., Any]]] = []


def _declare(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # numba has no public way to give a function another cache. Without this one, each process compiles for itself.
    with suppress(Exception):
        from logitlab.numerics.runtime.cache import KernelCache

        compiled._cache = KernelCache(function, _CHOSEN_BY_CLASS)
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

    _CHOSEN_BY_CLASS.append(functions)
    overload(stand_in, jit_options={"error_model": "numpy", **_SCALAR}, strict=False)(choose)


def for_arguments(compiled: F, *arguments: Any) -> F:
    """A kernel that takes only arguments of these types. Its calls are quicker, since it does not look at them."""
    return cast(F, cast(Any, compiled).compile(tuple(map(numba.typeof, arguments))))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause when the first kernel of a process is not in the cache."""

    given = False

    def on_start(self, event: Any) -> None:
        # Every compilation in the process comes here, the user's own too, and none may fail because of a notice.
        with suppress(Exception):
            if not self.given and event.data["dispatcher"].py_func.__module__.startswith("logitlab."):
                self.given = True
                print(_notice(), file=sys.stderr, flush=True)

    def on_end(self, event: Any) -> None:
        pass


def _notice() -> str:
    from logitlab.numerics.runtime.cache import can_keep_kernels

    if can_keep_kernels():
        return "logitlab: compiling its kernels for this computer. This happens once."
    return "logitlab: compiling its kernels. Set NUMBA_CACHE_DIR to a writable folder to keep them."


event.register("numba:compile", _CompileNotice())


# A literal argument would make numba compile its callee once more, for that value alone. These make variables.
as_number: Any = np.intp
as_flag: Any = np.bool_
