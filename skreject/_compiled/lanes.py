"""A numba type for as many floats as the processor works on at once.

Compiled code may `load` and `store` such *lanes*, add them, multiply them by a number,
find the `greatest` and take `exp2`. They stay in registers, where numba's own
vectorised loops go through memory at each step of a dot product: that is two to three
times slower, and takes ten times as long to compile. LLVM maps them to whatever the
processor has.

An array of `COARSE` cells holds numbers from 1 to 2 in half the memory of singles. The
cell q stands for 1 + q / 2**16. `load` and `read` give that number, and `write` gives
the cell.
"""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike, NDArray

#: A multiple of the number of lanes, in either precision and on any processor.
MOST_LANES = 32
COARSE = np.dtype(np.uint16)
#: The root mean square of the error in a coarse cell.
COARSE_ERROR = 2**-16 / 12**0.5

# Two registers' worth. Wider lanes would spill, and narrower ones wait on each other.
_FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
_BITS = 1024 if "+avx512f" in _FEATURES else 512
SINGLE_LANES = _BITS // 32
# The only liberty that LLVM may take. Without flags, numba would add its own.
_FUSE = ["contract"]
# A coarse cell is the first 16 of the 23 bits in the fraction of a single.
_SPARE_BITS = 7
_BITS_OF_ONE = 0x3F800000
# What LLVM takes for a read, into the second cache, of data and not of code.
_READ_DATA_SOON = 0, 2, 1


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Return an empty array that starts on a cache line, as lanes load fastest."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 64, np.uint8)
    start = -spare.__array_interface__["data"][0] % 64
    return spare[start : start + size].view(dtype).reshape(shape)


def _read_as(dtype: Any) -> Any:
    return types.float32 if dtype == types.uint16 else dtype


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = _read_as(dtype)
        self.count = _BITS // self.dtype.bitwidth
        super().__init__(f"Lanes({self.dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@intrinsic
def count_lanes(_: Any, array: Any) -> Any:
    """Return the number of lanes for an array's dtype."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, count
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    (array, row, column, *_) = arguments
    assert (kind.ndim, kind.layout) == (2, "C")
    array = context.make_array(kind)(context, builder, array)
    start = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    cells = ir.VectorType(context.get_value_type(kind.dtype), Lanes(kind.dtype).count)
    return builder.bitcast(builder.gep(array.data, [start]), cells.as_pointer())


def _unpack(builder: Any, cells: Any, floats: Any) -> Any:
    """Return one or many cells as floats. Floats stay as they are."""
    if cells.type == floats:
        return cells
    bits = ir.IntType(32)
    if isinstance(floats, ir.VectorType):
        bits = ir.VectorType(bits, floats.count)
    fraction = builder.shl(builder.zext(cells, bits), bits(_SPARE_BITS))
    return builder.bitcast(builder.or_(fraction, bits(_BITS_OF_ONE)), floats)


@intrinsic
def read(_: Any, cell: Any) -> Any:
    """Return the number that one cell of an array stands for."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = context.get_value_type(signature.return_type)
        return _unpack(builder, arguments[0], floats)

    return _read_as(cell)(cell), build


def write(number: float, array: Any) -> Any:
    """In compiled code, return the cell that stands for a number in this array."""
    raise NotImplementedError


@overload(write, inline="always")
def _write(number: Any, array: Any) -> Any:
    def nearest(number: Any, array: Any) -> Any:
        steps = (number - np.float32(1)) * np.float32(2**16) + np.float32(0.5)
        return min(np.int32(steps), np.int32(2**16 - 1))

    def itself(number: Any, array: Any) -> Any:
        return number

    return nearest if array.dtype == types.uint16 else itself


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Ask memory for the lanes at ``array[row, column]``, without waiting for them."""

    def build(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(_address(context, builder, *call), cgutils.voidptr_t)
        flags = [ir.IntType(32)(flag) for flag in _READ_DATA_SOON]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(f.type for f in flags)])
        ask = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(ask, [address, *flags])

    return types.none(array, types.intp, types.intp), build


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return the lanes that start at ``array[row, column]``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.load(_address(context, builder, signature, arguments), align=1)
        return _unpack(builder, cells, context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write lanes from ``array[row, column]`` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[-1], address, align=1)

    return types.none(array, types.intp, types.intp, Lanes(array.dtype)), build


@intrinsic
def greatest(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the greatest number in four lanes, which hold no NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", left, right), left, right)

        lanes = reduce(larger, arguments)
        while (half := lanes.type.count // 2) > 0:
            places = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(lanes, lanes, places([*range(half)]))
            high = places([*range(half, 2 * half)])
            lanes = larger(low, builder.shuffle_vector(lanes, lanes, high))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return a.dtype(a, b, c, d), build


def _define(function: Any, instruction: str) -> None:
    """Define an operator on lanes, with other lanes or a number on its right."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Float)
    def _build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (lanes, kind) = signature.args
        (left, right) = arguments
        if kind != lanes:
            number = context.cast(builder, right, kind, lanes.dtype)
            index = ir.IntType(32)
            first = builder.insert_element(left, number, index(0))
            zeros = ir.VectorType(index, lanes.count)(None)
            right = builder.shuffle_vector(first, first, zeros)
        return getattr(builder, instruction)(left, right, flags=_FUSE)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    """Return 2**x, for x of at most about 0, to within a few roundings.

    A polynomial gives the power of x's fraction, and the whole part is added to the
    bits of the exponent. The floor keeps later products clear of subnormal numbers.
    """
    bits = lanes.dtype.bitwidth
    degree, floor, mantissa = (5, -60, 23) if bits == 32 else (10, -500, 52)
    fitted = Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    highest, *terms = fitted.convert(kind=Polynomial).coef[::-1]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        integers = ir.VectorType(ir.IntType(bits), lanes.count)
        floats = x.type

        def each(number: float) -> Any:
            return floats([float(number)] * lanes.count)

        x = builder.select(builder.fcmp_ordered(">", x, each(floor)), x, each(floor))
        # Adding so large a number rounds x, and leaves the result in the lowest bits.
        large = each(1.5 * 2**mantissa)
        whole = builder.fadd(x, large, flags=_FUSE)
        rounded = builder.fsub(whole, large, flags=_FUSE)
        fraction = builder.fsub(x, rounded, flags=_FUSE)
        power = each(highest)
        for term in terms:
            power = builder.fmul(power, fraction, flags=_FUSE)
            power = builder.fadd(power, each(term), flags=_FUSE)
        places = integers([mantissa] * lanes.count)
        exponent = builder.shl(builder.bitcast(whole, integers), places)
        power = builder.add(builder.bitcast(power, integers), exponent)
        return builder.bitcast(power, floats)

    return lanes(lanes), build
