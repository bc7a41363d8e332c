"""Compiles kernels with numba, and keeps their cache safe to use.

A kernel is a plain function over numbers, arrays and named tuples of them. Called from Python, it
is compiled for the types given and saved on disk. Called from another kernel, it is compiled into
that one. Kernels do not check their indices; with NUMBA_BOUNDSCHECK=1 they do, and the tests run
them that way once.

What always holds:

- A cached kernel is never stale. numba looks only at the kernel's own file, so here the cache
  folder is named after that file, everything that it imports from this package, the versions of
  numba and numpy, and whether bounds are checked.
- A cache that is damaged, missing or read-only costs a compilation, and never the process.

These and `steady_kernel` rest on numba's private classes, and on how it names record types. That is
why pyproject.toml caps numba: raise the cap only when tests/arrays/test_jit.py passes on the new
one.
"""

import functools
import os
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
import xxhash
from numba.core import cgutils, serialize
from numba.core.boxing import unbox_array
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.pythonapi import NativeValue, _unboxers
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_FAST_MATH = {"contract", "arcp", "nsz"}  # none of which gives up NaN or infinity
_SOURCE_ROOT = Path(__file__).parents[2]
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


def steady_kernel(function: Function) -> Function:
    """A kernel that Python calls for every message, and always with the same types.

    Working out their types would take most of a small call, so that is done only once. An array
    that has gaps, or items of another size, is still noticed. With bounds checks on, any change is.
    """
    return _compile(function, is_steady=True, _nrt=False, forceinline=True)


def rare_kernel(function: Function) -> Function:
    """A kernel that is seldom reached, and too long to be copied into each of its callers."""
    return _compile(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """A compiled function that may create arrays, for work off a payment's path."""
    return _compile(function, _nrt=True, nogil=True)


def _compile(function: Function, is_steady: bool = False, **flags: bool) -> Function:
    """Only a call from Python builds and caches the large wrapper that unpacks arguments."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": _FAST_MATH, **flags}

    entry: Callable[..., object]

    @functools.cache
    def dispatcher() -> Any:
        cached = numba.njit(**options)(function)
        cached._cache = _ForgivingCache(function)
        return cached

    def first(*arguments: object) -> object:
        nonlocal entry
        result = dispatcher()(*arguments)
        compiled = list(dispatcher().overloads.values())
        if not is_steady:
            entry = dispatcher()
        elif not numba.config.BOUNDSCHECK:
            entry = compiled[0].entry_point
        elif len(compiled) > 1:
            raise AssertionError(f"{function.__name__} is steady, and was called with other types")
        return result

    entry = first

    @functools.wraps(function)
    def call(*arguments: object) -> object:
        try:
            return entry(*arguments)
        except TypeError:  # raised before the kernel began, by an array that is not as before
            return dispatcher()(*arguments)

    inner = options | {"pipeline_class": _InnerCompiler}
    overload(call, jit_options=inner, strict=False)(lambda *arguments: function)
    return cast(Function, call)


def _unbox_checked(kind: Any, array: Any, scope: Any) -> NativeValue:
    """numba checks the size of an array's items here. This also refuses one that has gaps."""
    native = unbox_array(kind, array, scope)
    if kind.layout != "C":
        return native
    builder = scope.builder
    given = scope.context.make_array(kind)(scope.context, builder, native.value)
    step = given.itemsize
    has_gaps = cgutils.false_bit
    for axis in reversed(range(kind.ndim)):
        length = builder.extract_value(given.shape, axis)
        is_off = builder.icmp_signed("!=", builder.extract_value(given.strides, axis), step)
        is_long = builder.icmp_signed(">", length, length.type(1))
        has_gaps = builder.or_(has_gaps, builder.and_(is_off, is_long))
        step = builder.mul(step, length)
    has_gaps = builder.and_(has_gaps, cgutils.is_not_null(builder, given.nitems))
    with builder.if_then(has_gaps, likely=False):
        scope.pyapi.err_set_string("PyExc_TypeError", "the array is not contiguous")
    return NativeValue(native.value, is_error=builder.or_(native.is_error, has_gaps))


_unboxers.functions[numba.types.Array] = _unbox_checked


class _InnerLibrary(JITCodeLibrary):
    """The code of a kernel that is called by kernels, and so runs only as part of them.

    numba would optimise it and make machine code of it, at every level of the calls.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a whole copy
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _InnerCompiler(Compiler):
    def __init__(self, typing: object, target: Any, library: object, *rest: object) -> None:
        super().__init__(typing, target, _InnerLibrary(target.codegen(), "inner"), *rest)


class _Locator(UserProvidedCacheLocator):
    """A folder that the sources name, which may be read-only or missing."""

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        self._py_file = py_file
        self._lineno = py_func.__code__.co_firstlineno
        root = os.environ.get("AUTHROUTE_CACHE_DIR") or platformdirs.user_cache_dir("authroute")
        self._cache_path = str(Path(root, _fingerprint(Path(py_file))))

    def get_source_stamp(self) -> int:
        return 0  # a file's time changes when it is installed or copied into an image

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)


class _Checksummed(CompileResultCacheImpl):
    """numba would load and run machine code in which a bit has changed."""

    _locator_classes = (_Locator,)

    def reduce(self, compiled: object) -> tuple[bytes, int]:
        data = serialize.dumps(super().reduce(compiled))
        return data, xxhash.xxh3_64_intdigest(data)

    def rebuild(self, context: object, saved: tuple[bytes, int]) -> object:
        data, checksum = saved
        if checksum != xxhash.xxh3_64_intdigest(data):
            raise ValueError("a cached kernel fails its checksum")
        return super().rebuild(context, pickle.loads(data))


class _ForgivingCache(FunctionCache):
    """A damaged cache or a full disk costs a compilation, not the process."""

    _impl_class = _Checksummed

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
    files = set()
    waiting = [source]
    while waiting:
        if (file := waiting.pop()) not in files:
            files.add(file)
            waiting += _imported_files(file)
    build = f"{numba.__version__} {np.__version__} {bool(numba.config.BOUNDSCHECK)}"
    sources = b"".join(file.read_bytes() for file in sorted(files))
    return xxhash.xxh3_64_hexdigest(build.encode() + sources)


@functools.cache
def _imported_files(source: Path) -> list[Path]:
    modules = []
    for module, names in _IMPORT.findall(source.read_text(encoding="utf-8")):
        modules += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    paths = [_SOURCE_ROOT / module.replace(".", "/") for module in modules]
    files = [*(path.with_suffix(".py") for path in paths), *(p / "__init__.py" for p in paths)]
    return [file for file in files if file.is_file()]
