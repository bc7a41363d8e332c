"""Compiles kernels with numba, and keeps their cache safe to use.

numba invalidates a cached kernel only when its own file changes. Here the cache folder is named
after the file and everything that it imports from this package, so a changed callee counts too.
"""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (authroute[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# numba names a record type in machine code by a per-process serial number, so kernels cached by
# different processes could be linked to each other's layouts. Name it by its content instead.
numba.types.Record.mangling_args = property(
    lambda record: (f"Record{xxhash.xxh3_64_hexdigest(record.name.encode())}", ())
)


def kernel(function: Function) -> Function:
    """A compiled function that allocates no arrays.

    It runs without reference counting, which would otherwise cost more than the arithmetic, and is
    inlined, as passing tables between functions would too.
    """
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """A compiled function that may create arrays, for work off a payment's path."""
    return _compile(function, _nrt=True, nogil=True)


def _compile(function: Function, **flags: bool) -> Function:
    """Only a call from Python builds and caches the large wrapper that unpacks arguments."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, **flags}

    @functools.cache
    def entry() -> Any:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    @functools.wraps(function)
    def call(*arguments: object) -> object:
        return entry()(*arguments)

    overload(call, jit_options=options, strict=False)(lambda *arguments: function)
    return cast(Function, call)


@intrinsic
def prefetch(typing: object, array: Any, index: Any) -> tuple[Any, Any]:
    """In a kernel: start loading an element into the CPU's cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word, size = ir.IntType(8).as_pointer(), ir.IntType(32), array.dtype.size
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        for offset in (*range(0, size, 64), size - 1):
            builder.call(hint, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


class _Locator(UserProvidedCacheLocator):
    """A folder that the sources name, which may be read-only or missing."""

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        self._py_file, self._lineno = py_file, py_func.__code__.co_firstlineno
        root = os.environ.get("AUTHROUTE_CACHE_DIR") or platformdirs.user_cache_dir("authroute")
        self._cache_path = str(Path(root, _fingerprint(Path(py_file))))

    def get_source_stamp(self) -> int:
        return 0  # a file's time changes when it is installed or copied into an image

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)


class _ForgivingCache(FunctionCache):
    """A truncated cache or a full disk costs a compilation, not the process."""

    _impl_class = type("_Impl", (CompileResultCacheImpl,), {"_locator_classes": [_Locator]})

    def load_overload(self, signature: object, context: object) -> object:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:
            return None
        # Two processes that save at once can leave the index pointing at the other's entry.
        return compiled if compiled and compiled.signature.args == signature else None

    def save_overload(self, signature: object, compiled: object) -> None:
        for _ in range(2):
            try:
                return super().save_overload(signature, compiled)
            except OSError:
                return None
            except Exception:
                self.flush()  # the index is unreadable: start it again
        return None


@functools.cache
def _fingerprint(source: Path) -> str:
    files, waiting = set(), [source]
    while waiting:
        if (file := waiting.pop()) not in files:
            files.add(file)
            waiting += _imported_files(file)
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in sorted(files)))


@functools.cache
def _imported_files(source: Path) -> list[Path]:
    modules = []
    for module, names in _IMPORT.findall(source.read_text()):
        modules += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    files = (_SOURCE_ROOT / f"{module.replace('.', '/')}.py" for module in modules)
    return [file for file in files if file.is_file()]
