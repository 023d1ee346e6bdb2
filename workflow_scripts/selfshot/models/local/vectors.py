"""Writes LLVM's vector instructions, for the operations in `simd`."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

# Sums keep their order, and infinities their meaning. numba would mark an operation without flags as fast.
FLAGS = ("contract",)
FLOAT, POINTER = ir.FloatType(), ir.PointerType()
BYTE, HALF, WORD, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))


class Vectors:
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

    def half(self, words: Any, upper: int) -> Any:
        """The lower or the upper bfloat16 of each word, as float32."""
        take, operand = (self.builder.and_, -65536) if upper else (self.builder.shl, 16)
        count = words.type.count
        return self.builder.bitcast(take(words, words.type([operand] * count)), ir.VectorType(FLOAT, count))

    def spread(self, number: Any, count: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(number.type, 1)(None), number, WORD(0))
        return self.pick([0] * count, one)

    def repeat(self, address: Any, kind: Any, count: int) -> Any:
        return self.spread(self.load(address, kind), count)

    def add(self, first: Any, second: Any) -> Any:
        if getattr(first.type, "element", first.type) == FLOAT:
            return self.builder.fadd(first, second, flags=FLAGS)
        return self.builder.add(first, second)

    def subtract(self, first: Any, second: Any) -> Any:
        return self.builder.fsub(first, second, flags=FLAGS)

    def multiply(self, first: Any, second: Any) -> Any:
        return self.builder.fmul(first, second, flags=FLAGS)

    def add_pairs(self, first: Any, second: Any = None) -> Any:
        count = first.type.count * (1 if second is None else 2)
        return self.add(*(self.pick(range(start, count, 2), first, second) for start in (0, 1)))

    def higher(self, first: Any, second: Any) -> Any:
        """`second`, if either is not a number."""
        return self.builder.select(self.builder.fcmp_ordered(">", first, second, flags=FLAGS), first, second)

    def fold(self, vector: Any, join: Callable[[Any, Any], Any], count: int = 1) -> Any:
        """Join a vector's halves until `count` numbers are left. One is returned as a scalar."""
        while (size := vector.type.count) > count:
            vector = join(self.pick(range(size // 2), vector), self.pick(range(size // 2, size), vector))
        return self.builder.extract_element(vector, WORD(0)) if count == 1 else vector

    def four_sums(self, vectors: list[Any]) -> Any:
        """The sums of four vectors. Shuffles within 128 bits are cheap, so those come first."""
        while (count := vectors[0].type.count) < 4:
            vectors = [self.pick(range(2 * count), vector, vector.type(None)) for vector in vectors]

        def join(first: Any, second: Any, *order: int) -> Any:
            places = [lane + place for lane in range(0, count, 4) for place in order]
            return self.add(*(self.pick([place + far for place in places], first, second) for far in (0, 2)))

        # Neighbours are never added: LLVM would do so with x86's slow haddps.
        pairs = (join(*vectors[i : i + 2], 0, count, 1, count + 1) for i in (0, 2))
        return self.fold(join(*pairs, 0, 1, count, count + 1), self.add, 4)

    def exp(self, x: Any) -> Any:
        """exp(x) for x <= 0, a vector or a number, to float32's precision: 2^n times a Taylor series."""
        builder, count = self.builder, getattr(x.type, "count", 0)
        words = ir.VectorType(WORD, count) if count else WORD

        def each(number: float, kind: Any = x.type) -> Any:
            return kind([number] * count if count else number)

        def times_plus(first: Any, second: Any, third: Any) -> Any:
            return self.add(self.multiply(first, second), third)

        x = self.higher(each(-80), x)
        # Adding this rounds to an integer, and leaves that plus the exponent's bias in the lowest bits.
        shift = each(1.5 * 2**23 + 127)
        rounded = times_plus(x, each(1 / math.log(2)), shift)
        rest = times_plus(self.subtract(rounded, shift), each(-math.log(2)), x)
        terms = [each(1 / math.factorial(order)) for order in range(8)]
        while len(terms) > 1:  # Estrin's scheme, whose steps wait less for each other than Horner's
            terms = [times_plus(high, rest, low) for low, high in zip(terms[::2], terms[1::2], strict=True)]
            rest = self.multiply(rest, rest)
        power = builder.shl(builder.bitcast(rounded, words), each(23, words))
        return self.multiply(terms[0], builder.bitcast(power, x.type))

    def sums(
        self, steps: Any, starts: list[Any], terms: Callable[[Any], list[Any]], add: Any = None
    ) -> list[Any]:
        """Add to `starts`, in registers, the vectors that `terms` gives for each step."""
        totals = [cgutils.alloca_once_value(self.builder, start) for start in starts]
        with cgutils.for_range(self.builder, steps) as loop:
            for total, term in zip(totals, terms(loop.index), strict=True):
                self.builder.store((add or self.add)(self.builder.load(total), term), total)
        return [self.builder.load(total) for total in totals]

    def prefetch(self, address: Any, locality: int) -> None:
        arguments = [self.builder.inttoptr(address, POINTER), WORD(0), WORD(locality), WORD(1)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        self.builder.call(self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)
