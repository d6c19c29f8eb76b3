"""The processor's vector registers, as values in compiled loops.

The compiler vectorises a simple loop by itself, but it will not keep a dozen sums in registers
across one, and it finishes each with scalars. LLVM maps these vectors onto any processor.

No index is checked. A loop runs in whole vectors, so its arrays are contiguous and padded.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32

_INDEX = ir.IntType(32)
# Callers leave out the first argument, which a type checker cannot tell.
intrinsic: Any = extending.intrinsic


class _Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.count = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typed(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) and a == b else None

    @lower_builtin(operation, _Lanes, _Lanes)
    def lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The values from that flat index on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return (_Lanes(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the values from that flat index on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)

    signature = types.none(array, types.intp, _Lanes(array.dtype))
    return (signature, generate) if array.layout == "C" else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same value in every lane."""
    lanes = _Lanes(value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(lanes), None)
        first = builder.insert_element(empty, arguments[0], _INDEX(0))
        return _shuffled(builder, first, [0] * lanes.count)

    return lanes(value), generate


@intrinsic
def mirrored(_: Any, lanes: Any) -> Any:
    """The lanes in reverse order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffled(builder, arguments[0], [*reversed(range(lanes.count))])

    return lanes(lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), half = arguments, lanes.count
        while half := half // 2:
            halves = (_shuffled(builder, vector, [*range(at, at + half)]) for at in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), generate
