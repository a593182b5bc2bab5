"""Vector mathematics and data movement, built from the kernel language."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

from scae_jax.kernels.cpu.native.language import (
    LANES,
    Array,
    Operand,
    Value,
    convert,
    floor,
    lane,
    shuffle,
    where,
)

_LOG_2_HIGH = 355 / 512  # Few bits, so that multiples of it are exact.
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_BITS_OF_ROOT_HALF = 0x3F3504F3


def total(terms: Iterable[Value]) -> Value:
    return functools.reduce(operator.add, terms)


def dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    return total(a * b for a, b in zip(left, right, strict=True))


def maximum(x: Value, bound: Operand) -> Value:
    """The larger of the two; NaN if `x` is."""
    return where(x < bound, bound, x)


def minimum(x: Value, bound: Operand) -> Value:
    """The smaller of the two; NaN if `x` is."""
    return where(x > bound, bound, x)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def exp(x: Value) -> Value:
    """e^x to 3e-7 for x up to 88. It is exactly 0 below -88."""
    x = maximum(x, -88.0)
    # Adding 1.5 x 2^23 rounds to an integer and leaves it in the low bits.
    shifter = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS
    shifted = x * (1 / math.log(2)) + shifter
    power = shifted - shifter
    rest = x - power * _LOG_2_HIGH - power * _LOG_2_LOW
    scale = convert("bitcast", convert("bitcast", shifted, "i32") << _MANTISSA_BITS, "float")
    return _polynomial(rest, [1 / math.factorial(n) for n in range(7)]) * scale


def log(x: Value) -> Value:
    """The natural logarithm of a positive, normal x; NaN if x is NaN or infinite."""
    bits = convert("bitcast", x, "i32")
    power = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = convert("bitcast", bits - (power << _MANTISSA_BITS), "float")
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * _polynomial(ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
    return convert("sitofp", power, "float") * math.log(2) + series + x * 0.0


def split_cell(x: Value) -> tuple[Value, Value]:
    """The whole and fractional parts of x, both as floats."""
    whole = floor(x)
    return whole, x - whole


def sin_and_cos_of_turns(turns: Value) -> tuple[Value, Value]:
    """Of 2 pi x `turns`, to 1e-6."""
    half = (turns - floor(turns + 0.5)) * math.pi
    square = half * half
    sin = half * _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)])
    cos = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(7)])
    return sin * cos * 2.0, (cos - sin) * (cos + sin)


def sigmoid(x: Value) -> Value:
    return 1.0 / (exp(minimum(-x, 87.0)) + 1.0)


def log_sigmoid(x: Value) -> Value:
    return minimum(x, 0.0) - log(exp(-abs(x)) + 1.0)


def sum_lanes(x: Value) -> Value:
    while x.lanes > 2:
        half = x.lanes // 2
        x = shuffle(x, x, range(half)) + shuffle(x, x, range(half, x.lanes))
    return lane(x, 0) + lane(x, 1)


def _fold_each(vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Of LANES vectors; or of twice as many, if they are twice as wide."""

    def fold(pairs: Iterable[tuple[Value, Value]], *picks: Sequence[int]) -> list[Value]:
        return [combine(*(shuffle(a, b, side) for side in picks)) for a, b in pairs]

    count, halves = len(vectors), (range(LANES), range(LANES, 2 * LANES))
    if count > LANES:  # Each half of a vector then folds by itself.
        sides = ([*half, *(count + i for i in half)] for half in halves)
        vectors = fold(zip(vectors[:LANES], vectors[LANES:], strict=True), *sides)
    elif vectors[0].lanes > LANES:
        vectors = fold(zip(vectors, vectors, strict=True), *halves)
    for step in (
        ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        ([0, 1, 10, 11, 4, 5, 14, 15], [2, 3, 8, 9, 6, 7, 12, 13]),
        ([0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]),
    ):
        starts = range(0, count, LANES)
        sides = ([s + i % LANES + i // LANES * count for s in starts for i in x] for x in step)
        vectors = fold(zip(vectors[::2], vectors[1::2], strict=True), *sides)
    return vectors[0]


def sum_each(vectors: Sequence[Value]) -> Value:
    """Lane i of the result is the sum of the lanes of vector i."""
    return _fold_each(vectors, operator.add)


def largest_of_each(vectors: Sequence[Value]) -> Value:
    return _fold_each(vectors, maximum)


def lane_bits(mask: Value) -> Value:
    """An integer whose bit i is lane i."""
    return convert("zext", convert("bitcast", mask, f"i{mask.lanes}", lanes=1), "i64")


def _transpose_halves(rows: Sequence[Value]) -> list[Value]:
    """Transposes the two 4x4 matrices held in the halves of four vectors."""
    low, high = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    first, second = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    return [
        shuffle(shuffle(rows[0], rows[1], side), shuffle(rows[2], rows[3], side), pair)
        for side in (low, high)
        for pair in (first, second)
    ]


def gather_quads(quads: Sequence[Array]) -> list[Value]:
    """Reads four floats for each lane: vector k of the result holds element k of every quad.

    Several times faster than four hardware gathers.
    """
    pairs = [shuffle(quads[i][:], quads[i + 4][:], range(LANES)) for i in range(4)]
    return _transpose_halves(pairs)


def scatter_add_quads(quads: Sequence[Array], values: Sequence[Value]) -> None:
    """The transpose of `gather_quads`. Quads may repeat."""
    for i, pair in enumerate(_transpose_halves(values)):
        quads[i][:] += shuffle(pair, pair, range(4))
        quads[i + 4][:] += shuffle(pair, pair, range(4, 8))
