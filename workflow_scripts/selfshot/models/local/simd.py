"""Vector operations for the compiled kernels, in LLVM's own terms: its optimiser does not find them itself.

NumPy has no bfloat16, so such numbers come as int16: the upper half of a float32.
"""

from typing import Any

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils

intrinsic: Any = numba.extending.intrinsic  # its stubs do not drop the first argument, as it does

FAST = ("fast",)
FLOAT, WORD, POINTER = ir.FloatType(), ir.IntType(32), ir.PointerType()


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.declare_intrinsic(name, fnty=kind)
    return builder.call(function, arguments, fastmath=FAST if returns == FLOAT else ())


def _load(builder: Any, address: Any, dim: int, size: int) -> Any:
    """A whole head as one vector of float32, from items of `size` bytes."""
    words = ir.VectorType(WORD, dim)
    vector = builder.load(
        builder.inttoptr(address, POINTER), typ=ir.VectorType(ir.IntType(8 * size), dim), align=2
    )
    if size == 2:
        vector = builder.shl(builder.zext(vector, words), words([16] * dim))
    return builder.bitcast(vector, ir.VectorType(FLOAT, dim))


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], POINTER)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, WORD(0), WORD(3), WORD(1))

    return numba.void(address), build


@intrinsic(prefer_literal=True)
def dot(_: Any, query: Any, key: Any, dim: Any, size: Any) -> Any:
    """The product of the heads at two addresses."""
    n, item = dim.literal_value, size.literal_value

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(
            _load(builder, values[0], n, 4), _load(builder, values[1], n, item), flags=FAST
        )
        return _call(builder, f"llvm.vector.reduce.fadd.v{n}f32", FLOAT, FLOAT(0), product)

    return numba.float32(query, key, dim, size), build


@intrinsic(prefer_literal=True)
def mix(_: Any, out: Any, weights: Any, addresses: Any, offset: Any, dim: Any, size: Any) -> Any:
    """Write to `out` the weighted sum of the heads at `addresses + offset`, which is kept in registers."""
    n, item = dim.literal_value, size.literal_value
    head = ir.VectorType(FLOAT, n)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        factors, places = (context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 2))
        total = cgutils.alloca_once_value(builder, head(None))
        with cgutils.for_range(builder, places.nitems) as loop:
            factor, place = (builder.load(builder.gep(a.data, [loop.index])) for a in (factors, places))
            factor = builder.insert_element(head(None), factor, WORD(0))
            factor = builder.shuffle_vector(factor, factor, ir.VectorType(WORD, n)(None))
            term = builder.fmul(factor, _load(builder, builder.add(place, values[3]), n, item), flags=FAST)
            builder.store(builder.fadd(builder.load(total), term, flags=FAST), total)
        builder.store(builder.load(total), builder.inttoptr(values[0], POINTER), align=4)

    return numba.void(out, weights, addresses, numba.int64, dim, size), build


@intrinsic
def widen(_: Any, number: Any) -> Any:
    """A stored number as float32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if number == numba.float32:
            return values[0]
        return builder.bitcast(builder.shl(builder.zext(values[0], WORD), WORD(16)), FLOAT)

    return numba.float32(number), build


@intrinsic
def narrow(_: Any, number: Any, array: Any) -> Any:
    """A float32 as an item of `array`, rounded to the nearest, ties to even."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.dtype == numba.float32:
            return values[0]
        bits = builder.bitcast(values[0], WORD)
        half = builder.add(WORD(0x7FFF), builder.and_(builder.lshr(bits, WORD(16)), WORD(1)))
        return builder.trunc(builder.lshr(builder.add(bits, half), WORD(16)), ir.IntType(16))

    return array.dtype(numba.float32, array), build
