"""A numba type for as many floats as the processor works on at once.

Compiled code may `load` and `store` such *lanes*, add them, multiply them by a number
and take `exp2`. They stay in registers, where numba's own vectorised loops go through
memory at each step of a dot product: that is two to three times slower, and takes ten
times as long to compile. LLVM maps them to whatever the processor has.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)
from numpy.polynomial import Chebyshev, Polynomial

#: A multiple of the number of lanes, in either precision and on any processor.
MOST_LANES = 32

# Two registers' worth. Wider lanes would spill, and narrower ones wait on each other.
_FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
_BITS = 1024 if "+avx512f" in _FEATURES else 512
# The only liberty that LLVM may take. Without flags, numba would add its own.
_FUSE = ["contract"]


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = _BITS // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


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
    pointer = context.get_value_type(Lanes(kind.dtype)).as_pointer()
    return builder.bitcast(builder.gep(array.data, [start]), pointer)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return the lanes that start at ``array[row, column]``."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=1)

    return Lanes(array.dtype)(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write lanes from ``array[row, column]`` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[-1], address, align=1)

    return types.none(array, types.intp, types.intp, Lanes(array.dtype)), build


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
