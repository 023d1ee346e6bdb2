"""Vector operations for the compiled kernels, in LLVM's own terms: its optimiser does not find them itself.

NumPy has no bfloat16, so such numbers come as int16: the upper half of a float32.
"""

import functools
import math
from typing import Any

import numba
import numba.extending
from llvmlite import ir
from numba.core.registry import cpu_target

from selfshot.models.local.vectors import BYTE, FLOAT, HALF, LONG, WORD, Vectors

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
        Vectors(builder).prefetch(values[0], locality=3)

    return numba.void(numba.int64), build


def interleaved(dim: int, size: int) -> int:
    """How many of a head's numbers are read as one word. Two bfloat16 part with one operation each.

    `dots` and `mix` then hold a head in float32 as its even numbers followed by its odd ones.
    """
    return 2 if size == 2 and dim % 2 == 0 else 1


class _Head:
    """A cached key or value as vectors of float32, in the order that `interleaved` gives."""

    def __init__(self, dim: int, size: int) -> None:
        self._size, self.parts = size, interleaved(dim, size)
        self.width = math.gcd(dim // self.parts, LANES)
        self.vectors = dim // self.parts // self.width  # in a part

    def read(self, v: Vectors, address: Any, part: int, vector: Any) -> Any:
        place = v.step(address, vector, self.width * self.parts * self._size)
        if self.parts == 1:
            return v.floats(place, self.width, self._size)
        return v.half(v.load(place, WORD, self.width), part)

    def place(self, v: Vectors, address: Any, head: int, part: int, vector: Any) -> Any:
        """Where that vector lies among heads in float32."""
        before = (head * self.parts + part) * self.vectors
        return v.step(v.step(address, vector, 4 * self.width), before, 4 * self.width)


@intrinsic(prefer_literal=True)
def dots(
    _: Any, out: Any, stride: Any, queries: Any, path: Any, offset: Any, group: Any, dim: Any, size: Any
) -> Any:
    """Score `group` query heads against the `KEYS` keys at `path[i] + offset`, each into a row of `out`."""
    heads, key = range(group.literal_value), _Head(dim.literal_value, size.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = Vectors(builder)
        out, stride, queries, path, offset = values[:5]
        keys = [v.step(v.load(v.step(path, i, 8), LONG), offset) for i in range(KEYS)]

        def terms(part: int, step: Any) -> list[Any]:
            asked = [v.floats(key.place(v, queries, head, part, step), key.width) for head in heads]
            numbers = (key.read(v, address, part, step) for address in keys)
            return [v.multiply(query, number) for number in numbers for query in asked]

        totals = [ir.VectorType(FLOAT, key.width)(None)] * KEYS * len(heads)
        for part in range(key.parts):
            totals = v.sums(LONG(key.vectors), totals, functools.partial(terms, part))
        for head in heads:
            v.store(v.step(out, head, stride), v.four_sums(totals[head :: len(heads)]))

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
    """Add to `group` heads at `out` the values at `path[i] + offset`, each head by a row of `weights`."""
    heads, value = range(group.literal_value), _Head(dim.literal_value, size.literal_value)
    vectors = [(part, vector) for part in range(value.parts) for vector in range(value.vectors)]
    stretch = max(SUMS // len(heads), 1)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = Vectors(builder)
        out, weights, stride, path, steps, offset = values[:6]

        def terms(columns: list[tuple[int, int]], step: Any) -> list[Any]:
            address = v.step(v.load(v.step(path, step, 8), LONG), offset)
            first = v.step(weights, step, 4)
            factors = [v.repeat(v.step(first, head, stride), FLOAT, value.width) for head in heads]
            numbers = (value.read(v, address, *column) for column in columns)
            return [v.multiply(factor, number) for number in numbers for factor in factors]

        for start in range(0, len(vectors), stretch):
            columns = vectors[start : start + stretch]
            places = [value.place(v, out, head, *column) for column in columns for head in heads]
            before = [v.floats(place, value.width) for place in places]
            totals = v.sums(steps, before, functools.partial(terms, columns))
            for place, total in zip(places, totals, strict=True):
                v.store(place, total)

    return numba.void(*[numba.int64] * 6, group, dim, size), build


@intrinsic
def exp(_: Any, number: Any) -> Any:
    """For a number <= 0, in a form that vectorises."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return Vectors(builder).exp(values[0])

    return numba.float32(numba.float32), build


@intrinsic
def highest(_: Any, numbers: Any, vectors: Any) -> Any:
    """The highest float32 in so many vectors of `LANES`, one at least."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        v = Vectors(builder)
        numbers, vectors = values

        def terms(step: Any) -> list[Any]:
            return [v.floats(v.step(numbers, step, 4 * LANES), LANES)]

        return v.fold(v.sums(vectors, terms(0), terms, v.higher)[0], v.higher)

    return numba.float32(numba.int64, numba.int64), build


@intrinsic
def exponentiate(_: Any, out: Any, numbers: Any, vectors: Any, top: Any) -> Any:
    """Write exp(x - top) to `out` for each x in so many vectors of `LANES`, and return their sum."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        v = Vectors(builder)
        out, numbers, vectors, top = values

        def terms(step: Any) -> list[Any]:
            given = v.floats(v.step(numbers, step, 4 * LANES), LANES)
            v.store(v.step(out, step, 4 * LANES), power := v.exp(v.subtract(given, v.spread(top, LANES))))
            return [power]

        return v.fold(v.sums(vectors, [ir.VectorType(FLOAT, LANES)(None)], terms)[0], v.add)

    return numba.float32(*[numba.int64] * 3, numba.float32), build


def _weights(v: Vectors, line: Any, kind: Any) -> list[Any]:
    """One line of a panel, in the layout that `products` gives each `kind` of item."""
    vectors = range(TILE_COLUMNS // LANES)
    if kind == numba.float32:
        return [v.floats(v.step(line, i, 4 * LANES), LANES) for i in vectors]
    if kind == numba.int8:
        pairs = [v.load(v.step(line, i, 2 * LANES), BYTE, 2 * LANES) for i in vectors]
        return [v.builder.sext(pair, ir.VectorType(WORD, 2 * LANES)) for pair in pairs]
    pairs = [v.load(v.step(line, i, 2 * LANES), WORD, LANES) for i in vectors[::2]]
    return [v.half(pair, upper) for pair in pairs for upper in (0, 1)]


@intrinsic
def tile(_: Any, out: Any, stride: Any, inputs: Any, rows: Any, panel: Any) -> Any:
    """Write to `out` the product of a panel of weights and the `rows` rows at `inputs`, at most `TILE_ROWS`.

    A row has 4 bytes for each line of the panel: a float32, or two int16 if the panel is of int8.
    """
    whole = panel.dtype == numba.int8
    line_bytes = TILE_COLUMNS * (4 if panel.dtype == numba.float32 else 2)
    vectors = TILE_COLUMNS // LANES

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        v = Vectors(builder)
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

            totals = v.sums(
                lines, [ir.VectorType(WORD if whole else FLOAT, LANES)(None)] * count * vectors, terms
            )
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
