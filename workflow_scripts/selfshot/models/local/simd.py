"""Vector operations for the compiled kernels, in LLVM's own terms: its optimiser does not find them itself.

NumPy has no bfloat16, so such numbers come as int16: the upper half of a float32.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

intrinsic: Any = numba.extending.intrinsic  # its stubs do not drop the first argument, as it does

TARGET = cpu_target.target_context.codegen().magic_tuple()  # the platform, the CPU and its features
# The code is right at any width. These numbers only keep its sums within the CPU's registers.
_WIDE = "+avx512f" in TARGET[2]
LANES = 16 if _WIDE else 8  # float32 numbers in a register
SUMS = 24 if _WIDE else 12  # registers that hold sums
TILE_ROWS = 6
TILE_COLUMNS = SUMS // TILE_ROWS * LANES
KEYS = 4  # scored at once
CACHE_LINE = 64  # bytes

FAST = ("fast",)
FLOAT, POINTER = ir.FloatType(), ir.PointerType()
BYTE, HALF, WORD, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))


class _Vectors:
    """Writes LLVM's instructions. An address is an integer, and so is an offset in bytes."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def step(self, address: Any, count: Any, size: Any = 1) -> Any:
        count, size = (LONG(n) if isinstance(n, int) else n for n in (count, size))
        return self.builder.add(address, self.builder.mul(count, size))

    def load(self, address: Any, kind: Any, count: int = 0) -> Any:
        pointer = self.builder.inttoptr(address, POINTER)
        return self.builder.load(pointer, typ=ir.VectorType(kind, count) if count else kind, align=1)

    def store(self, address: Any, vector: Any) -> None:
        self.builder.store(vector, self.builder.inttoptr(address, POINTER), align=4)

    def floats(self, address: Any, count: int, size: int = 4) -> Any:
        """A vector of float32, from items of `size` bytes."""
        if size == 4:
            return self.load(address, FLOAT, count)
        words = ir.VectorType(WORD, count)
        wide = self.builder.zext(self.load(address, HALF, count), words)
        return self.builder.bitcast(self.builder.shl(wide, words([16] * count)), ir.VectorType(FLOAT, count))

    def pick(self, places: Any, first: Any, second: Any = None) -> Any:
        order = ir.VectorType(WORD, len(places))(list(places))
        return self.builder.shuffle_vector(first, first if second is None else second, order)

    def repeat(self, address: Any, kind: Any, count: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(kind, 1)(None), self.load(address, kind), WORD(0))
        return self.pick([0] * count, one)

    def add(self, first: Any, second: Any) -> Any:
        if first.type.element == FLOAT:
            return self.builder.fadd(first, second, flags=FAST)
        return self.builder.add(first, second)

    def multiply(self, first: Any, second: Any) -> Any:
        return self.builder.fmul(first, second, flags=FAST)

    def add_pairs(self, first: Any, second: Any = None) -> Any:
        count = first.type.count * (1 if second is None else 2)
        return self.add(*(self.pick(range(start, count, 2), first, second) for start in (0, 1)))

    def sums(self, steps: Any, kind: Any, count: int, terms: Callable[[Any], list[Any]]) -> list[Any]:
        """Add up, in registers, the `count` vectors that `terms` gives for each step."""
        totals = [cgutils.alloca_once_value(self.builder, kind(None)) for _ in range(count)]
        with cgutils.for_range(self.builder, steps) as loop:
            for total, term in zip(totals, terms(loop.index), strict=True):
                self.builder.store(self.add(self.builder.load(total), term), total)
        return [self.builder.load(total) for total in totals]

    def prefetch(self, address: Any, locality: int) -> None:
        arguments = [self.builder.inttoptr(address, POINTER), WORD(0), WORD(locality), WORD(1)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        self.builder.call(self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)


@intrinsic
def address(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, LONG)

    return numba.int64(array), build


@intrinsic
def keep(_: Any, arrays: Any) -> Any:
    """Does nothing. numba frees an array after its last mention, though its address may still be in use."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_dummy_value()

    return numba.void(arrays), build


@intrinsic
def prefetch(_: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _Vectors(builder).prefetch(values[0], locality=3)

    return numba.void(numba.int64), build


@intrinsic(prefer_literal=True)
def dots(
    _: Any, out: Any, stride: Any, queries: Any, path: Any, offset: Any, group: Any, dim: Any, size: Any
) -> Any:
    """Score `group` query heads against the `KEYS` keys at `path[i] + offset`, each into a row of `out`."""
    heads, length, item = group.literal_value, dim.literal_value, size.literal_value
    width = math.gcd(length, LANES)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = _Vectors(builder)
        out, stride, queries, path, offset = values[:5]
        keys = [v.step(v.load(v.step(path, i, 8), LONG), offset) for i in range(KEYS)]

        def terms(step: Any) -> list[Any]:
            first = v.step(queries, step, 4 * width)
            asked = [v.floats(v.step(first, head, 4 * length), width) for head in range(heads)]
            parts = (v.floats(v.step(key, step, item * width), width, item) for key in keys)
            return [v.multiply(query, part) for part in parts for query in asked]

        totals = v.sums(LONG(length // width), ir.VectorType(FLOAT, width), KEYS * heads, terms)
        for head in range(heads):
            own = totals[head::heads]
            while (count := own[0].type.count) > KEYS:
                own = [v.add(v.pick(range(count // 2), x), v.pick(range(count // 2, count), x)) for x in own]
            while own[0].type.count < KEYS:
                count = own[0].type.count
                own = [v.pick(range(2 * count), x, x.type(None)) for x in own]
            v.store(v.step(out, head, stride), v.add_pairs(v.add_pairs(*own[:2]), v.add_pairs(*own[2:])))

    return numba.void(*[numba.int64] * 5, group, dim, size), build


@intrinsic(prefer_literal=True)
def mix(
    _: Any,
    out: Any,
    weights: Any,
    stride: Any,
    path: Any,
    steps: Any,
    offset: Any,
    group: Any,
    dim: Any,
    size: Any,
) -> Any:
    """Write `group` heads to `out`: sums of the values at `path[i] + offset`, each by a row of `weights`."""
    heads, length, item = group.literal_value, dim.literal_value, size.literal_value
    width = math.gcd(length, LANES)
    stretch = max(SUMS // heads, 1) * width

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = _Vectors(builder)
        out, weights, stride, path, steps, offset = values[:6]

        def write(columns: range) -> None:
            def terms(step: Any) -> list[Any]:
                value = v.step(v.load(v.step(path, step, 8), LONG), offset)
                first = v.step(weights, step, 4)
                factors = [v.repeat(v.step(first, head, stride), FLOAT, width) for head in range(heads)]
                parts = (v.floats(v.step(value, column, item), width, item) for column in columns)
                return [v.multiply(factor, part) for part in parts for factor in factors]

            places = [head * length + column for column in columns for head in range(heads)]
            totals = v.sums(steps, ir.VectorType(FLOAT, width), len(places), terms)
            for place, total in zip(places, totals, strict=True):
                v.store(v.step(out, place, 4), total)

        for start in range(0, length, stretch):
            write(range(start, min(start + stretch, length), width))

    return numba.void(*[numba.int64] * 6, group, dim, size), build


def _weights(v: _Vectors, line: Any, kind: Any) -> list[Any]:
    """One line of a panel, in the layout that `products` gives each `kind` of item."""
    vectors = range(TILE_COLUMNS // LANES)
    if kind == numba.float32:
        return [v.floats(v.step(line, i, 4 * LANES), LANES) for i in vectors]
    if kind == numba.int8:
        pairs = [v.load(v.step(line, i, 2 * LANES), BYTE, 2 * LANES) for i in vectors]
        return [v.builder.sext(pair, ir.VectorType(WORD, 2 * LANES)) for pair in pairs]
    words, halves = ir.VectorType(WORD, LANES), []
    for i in vectors[::2]:
        both = v.load(v.step(line, i, 2 * LANES), WORD, LANES)
        halves += [v.builder.shl(both, words([16] * LANES)), v.builder.and_(both, words([-65536] * LANES))]
    return [v.builder.bitcast(half, ir.VectorType(FLOAT, LANES)) for half in halves]


@intrinsic
def tile(_: Any, out: Any, stride: Any, inputs: Any, rows: Any, panel: Any) -> Any:
    """Write to `out` the product of a panel of weights and the `rows` rows at `inputs`, at most `TILE_ROWS`.

    A row has 4 bytes for each line of the panel: a float32, or two int16 if the panel is of int8.
    """
    whole = panel.dtype == numba.int8
    line_bytes = TILE_COLUMNS * (4 if panel.dtype == numba.float32 else 2)
    vectors = TILE_COLUMNS // LANES

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = _Vectors(builder)
        out, stride, inputs, rows = values[:4]
        array = context.make_array(panel)(context, builder, values[4])
        start, lines = builder.ptrtoint(array.data, LONG), builder.extract_value(array.shape, 0)

        def times(place: Any, weights: list[Any]) -> list[Any]:
            if not whole:
                factor = v.repeat(place, FLOAT, LANES)
                return [v.multiply(factor, weight) for weight in weights]
            pairs = builder.bitcast(v.repeat(place, WORD, LANES), ir.VectorType(HALF, 2 * LANES))
            factor = builder.sext(pairs, weights[0].type)
            return [v.add_pairs(builder.mul(factor, weight)) for weight in weights]  # x86's pmaddwd

        def write(count: int) -> None:
            def terms(step: Any) -> list[Any]:
                line = v.step(start, step, line_bytes)
                for offset in range(0, line_bytes, CACHE_LINE):  # the same line of the next panel
                    v.prefetch(v.step(v.step(line, lines, line_bytes), offset), locality=2)
                weights, first = _weights(v, line, panel.dtype), v.step(inputs, step, 4)
                return [
                    term for row in range(count) for term in times(v.step(first, lines, 4 * row), weights)
                ]

            totals = v.sums(lines, ir.VectorType(WORD if whole else FLOAT, LANES), count * vectors, terms)
            for index, total in enumerate(totals):
                place = v.step(v.step(out, index // vectors, stride), index % vectors, 4 * LANES)
                v.store(place, builder.sitofp(total, ir.VectorType(FLOAT, LANES)) if whole else total)

        for count in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", rows, LONG(count))):
                write(count)

    return numba.void(*[numba.int64] * 4, panel), build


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
