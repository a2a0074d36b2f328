"""Compiled kernels, kept in the user's cache folder between runs.

numba's own cache is not safe for us. It looks only at a kernel's own file, so after an upgrade it can keep an older
callee. It writes into site-packages. And two processes that compile one kernel for two links at once can be given the
same file. Here each compiled kernel has a file of its own, named by a digest of all that went into it.

This leans on parts of numba that may change. Whatever goes wrong with them costs a compilation, never a fit.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

_SOURCE_ROOT = Path(__file__).parents[3]
_IMPORTED = re.compile(rb"^\s*(?:from|import) (logitlab[\w.]*)", re.MULTILINE)

# Tables of the functions that are compiled into a kernel according to the classes of its arguments.
Tables = Sequence[Mapping[type, Callable[..., Any]]]


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "logitlab") if chosen else platformdirs.user_cache_path("logitlab", appauthor=False)


def can_keep_kernels() -> bool:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError:
        return False
    return True


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What numba asks for a compiled kernel before it compiles one, and hands the kernel to afterwards."""

    def __init__(self, function: Callable[..., Any], tables: Tables) -> None:
        self._tables = tables
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Read now, since the package may be upgraded while this process still runs the old code.
        self._source = source_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            context.refresh()
            stored = pickle.loads(self._file(signature, context.codegen()).read_bytes())  # noqa: S301
            return compiler.CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            if compiled.library.has_dynamic_globals:
                return  # It holds addresses of this process.
            file = self._file(signature, compiled.codegen)
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                draft = Path(folder, file.name)
                draft.write_bytes(serialize.dumps(compiled._reduce()))
                draft.replace(file)

    def _file(self, arguments: tuple[Any, ...], codegen: Any) -> Path:
        """Raises LookupError if the kernel takes a class from another package, whose code we cannot vouch for."""
        modules = sorted({module for argument in arguments for module in _modules_behind(argument, self._tables)})
        sources = [self._source, *map(source_digest, modules)]
        platform = (sys.implementation.cache_tag, numba.__version__, np.__version__, codegen.magic_tuple())
        key = repr((self._name, list(map(str, arguments)), modules, sources, platform))
        return cache_folder() / f"{self._name.rpartition('.')[2]}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _modules_behind(argument: Any, tables: Tables) -> Iterator[str]:
    """The modules whose code a kernel takes in through an argument of this numba type."""
    if isinstance(argument, numba.types.BaseNamedTuple):
        kind = argument.instance_class
        yield kind.__module__
        yield from (table[kind].__module__ for table in tables if kind in table)
    if isinstance(argument, numba.types.BaseTuple):
        for part in argument.types:
            yield from _modules_behind(part, tables)


@cache
def source_digest(module: str) -> str:
    """A digest of one of our modules, and of every one that it imports, however indirectly."""
    if not module.startswith("logitlab."):
        raise LookupError(module)
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = _source_of(name)
            waiting += [found.decode() for found in _IMPORTED.findall(sources[name])]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _source_of(module: str) -> bytes:
    """For a folder, from which any module may be imported, that of all its modules."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    files = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    return b"".join(file.read_bytes() for file in files)
