"""What kernels need and numba lacks: a hint to the CPU, and other views of the same bytes."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic
def prefetch(typing: object, array: Any, index: Any) -> tuple[Any, Any]:
    """In a kernel: start loading an element into the CPU's cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        size = array.dtype.size
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        for offset in (*range(0, size, 64), size - 1):
            builder.call(hint, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


def viewer(dtype: np.dtype) -> Any:
    """For kernels: a function that sees a record of the same size as one of this type."""
    seen = numba.from_dtype(dtype)

    @intrinsic
    def view(typing: object, record: Any) -> tuple[Any, Any] | None:
        if record.size != seen.size:
            return None
        return seen(record), lambda context, builder, signature, arguments: arguments[0]

    return view


def namer(dtype: np.dtype) -> Any:
    """For kernels: a function that sees an array of numbers as one record of this type."""
    seen = numba.from_dtype(dtype)

    @intrinsic
    def view(typing: object, array: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            return builder.bitcast(data, context.get_value_type(seen))

        return seen(array), generate

    return view


def header_viewer(dtype: np.dtype) -> Any:
    """For kernels: a function that sees only the start of each row of an array, as this type."""
    seen = numba.types.Array(numba.from_dtype(dtype), 1, "A")

    @intrinsic
    def view(typing: object, rows: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            given = context.make_array(rows)(context, builder, arguments[0])
            stride = _stride(context, builder, rows, given)
            return _array(context, builder, seen, given.data, [given.nitems], [stride])

        return seen(rows), generate

    return view


@intrinsic
def words_of(typing: object, rows: Any) -> tuple[Any, Any]:
    """In a kernel: records as [record, word of four bytes]. A header stands for its whole row."""
    seen = numba.types.Array(numba.uint32, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_array(rows)(context, builder, arguments[0])
        four = context.get_constant(numba.intp, 4)
        stride = _stride(context, builder, rows, given)
        shape = [given.nitems, builder.udiv(stride, four)]
        return _array(context, builder, seen, given.data, shape, [stride, four])

    return seen(rows), generate


def _stride(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    if kind.layout == "C":
        return context.get_constant(numba.intp, kind.dtype.size)
    return builder.extract_value(array.strides, 0)


def _array(
    context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], strides: list[Any]
) -> Any:
    array = context.make_array(kind)(context, builder)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    start = builder.bitcast(data, array.data.type)
    populate_array(array, start, shape, strides, size, meminfo=None)
    return array._getvalue()
