"""Compiles kernels with numba.

A kernel is a plain function over numbers, arrays and named tuples of them. Called from Python, it
is compiled for the types given and saved on disk. Called from another kernel, it is compiled into
that one. Kernels do not check their indices; with NUMBA_BOUNDSCHECK=1 they do, and the tests run
them that way once.

This and kernel_cache.py rest on numba's private classes. That is why pyproject.toml caps numba:
raise the cap only when tests/arrays/test_jit.py passes on the new one.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.core.boxing import unbox_array
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.pythonapi import NativeValue, _unboxers
from numba.extending import overload

from authroute.arrays.kernel_cache import ForgivingCache

Function = TypeVar("Function", bound=Callable[..., Any])

_FAST_MATH = {"contract", "arcp", "nsz"}  # none of which gives up NaN or infinity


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
        cached._cache = ForgivingCache(function)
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
