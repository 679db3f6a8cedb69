"""Keep compiled kernels on disk."""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from mdrtool.errors import MdrtoolError
from mdrtool.outputs.files import replacing

_SEAL_BYTES = 32
# Another job that compiles may be suspended, so nobody waits longer than this for it.
_PATIENCE_SECONDS, _POLL_SECONDS = 90, 0.05
_KERNEL_IMPORT = re.compile(rb"^from (mdrtool\.kernels\.[\w.]+) import", re.MULTILINE)


class KernelCache(NullCache):
    """One whole file per kernel, signature, CPU and state of its sources.

    Numba's own cache serves stale code after a helper changes, races on its index when jobs
    start together, and fails where nothing is writable. This one then just compiles again.
    """

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, f"{module}.{name}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # RuntimeError: the user has no home folder.
        try:
            data = self._path(sig, target_context).read_bytes()
        except (OSError, RuntimeError):
            data = b""
        if data != _sealed(data[:-_SEAL_BYTES]):
            _announce_compiling()
            return None
        (name, kind, machine_code), function, *rest = pickle.loads(data[:-_SEAL_BYTES])
        # Numba's bitcode is slower to load than the machine code, and only names the entry point.
        library = name, kind, (machine_code, llvmlite.binding.parse_assembly("").as_bitcode())
        target_context.codegen()._engine._defined_symbols.add(function.llvm_cpython_wrapper_name)
        return CompileResult._rebuild(target_context, library, function, *rest)

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError, RuntimeError, MdrtoolError):
            path = self._path(sig, cres.target_context)
            path.parent.mkdir(parents=True, exist_ok=True)
            (name, kind, (machine_code, _)), *rest = cres._reduce()
            with replacing(path) as draft:
                draft.write_bytes(_sealed(dumps(((name, kind, machine_code), *rest))))

    @contextmanager
    def turn(self, signature: Any, context: Any) -> Iterator[None]:
        """Of the jobs that lack a kernel, one compiles it, and the others wait to load it."""
        with ExitStack() as held:
            # Without locks, as on Windows or in a folder that is read-only, each job compiles.
            with suppress(OSError, RuntimeError, ImportError):
                if not (path := self._path(signature, context)).exists():
                    _announce_compiling()
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _lock_or_wait(path.with_name(f"{path.name}.lock"), held)
            yield

    def _path(self, signature: Any, context: Any) -> Path:
        key = repr((signature, context.codegen().magic_tuple(), _toolchain(self._module)))
        return _folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def _lock_or_wait(path: Path, held: ExitStack) -> None:
    """The system frees the lock of a job that dies. Those who waited then all go on at once."""
    from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, flock

    file = held.enter_context(path.open("a+b"))
    held.callback(_remove, path)
    for attempt in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
        with suppress(BlockingIOError):
            flock(file, LOCK_NB | (LOCK_SH if attempt else LOCK_EX))
            break
        time.sleep(_POLL_SECONDS)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _sealed(data: bytes) -> bytes:
    """Damaged machine code would crash, or count wrongly, so each file ends in its digest."""
    return data + hashlib.sha256(data).digest()


@cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).info("Compiling for this CPU, which later runs will skip.")


def _folder() -> Path:
    if chosen := os.environ.get("MDRTOOL_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mdrtool"


@cache
def _toolchain(module: str) -> str:
    versions = (sys.version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK)
    return hashlib.sha256(repr(versions).encode() + _source_digest(module)).hexdigest()


@cache
def _source_digest(module: str) -> bytes:
    """Of a module, and of all the modules of kernels that it imports, however indirectly."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = b"".join(_source_digest(name.decode()) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + imported).digest()
