"""Vectors of 32 lanes for numba, in LLVM that any CPU can run.

Arithmetic, logic and comparisons work lane by lane, and a scalar on the right is repeated in
every lane. Integer lanes wrap around. Float lanes may fuse a multiplication with an addition, so
they serve for bounds and never for results.

An array of vectors has LANES as its last axis, which `load` and `store` leave out of the index.
A wide vector is WIDE vectors in one, and a row is SLOTS of them.
"""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model
from numpy.typing import DTypeLike, NDArray

from mdrtool.kernels.compiling import Call, primitive

LANES, HALF = 32, 16
WIDE = 4
SLOTS = 16

Vector: TypeAlias = Any
Array: TypeAlias = NDArray[Any]

_INDEX = ir.IntType(32)


def vector_array(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeroed vectors that do not straddle cache lines. Half a vector can be read past their end."""
    size = math.prod(shape) * LANES * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(*shape, LANES)


class VectorType(types.Type):
    def __init__(self, dtype: Any, length: int = LANES) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"vector({dtype}, {length})")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


register_model(VectorType)(_VectorModel)
_MASK = VectorType(types.boolean)


def _fits(array: Any, indices: Any) -> bool:
    return bool(array.layout == "C" and len(indices) == array.ndim - 1)


def _same(left: Any, right: Any) -> VectorType | None:
    fits = isinstance(left, VectorType) and (right == left or isinstance(right, types.Number))
    return left if fits else None


def _is_float(vector: VectorType) -> bool:
    return isinstance(vector.dtype, types.Float)


def shuffle(call: Call, first: Any, second: Any, places: Any) -> Any:
    return call.builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))([*places]))


def _lanes(call: Call, position: int, vector: VectorType) -> Any:
    """An argument as a vector, repeated if it is a scalar."""
    if isinstance(call.types[position], VectorType):
        return call.values[position]
    return _in_every_lane(call, call.cast(position, vector.dtype), vector.length)


def _in_every_lane(call: Call, scalar: Any, length: int) -> Any:
    empty = ir.VectorType(scalar.type, length)(ir.Undefined)
    first = call.builder.insert_element(empty, scalar, _INDEX(0))
    return call.builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, length)(None))


def _operands(call: Call) -> list[Any]:
    return [call.values[0], _lanes(call, 1, call.types[0])]


def join(call: Call, parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    left, right = join(call, parts[: len(parts) // 2]), join(call, parts[len(parts) // 2 :])
    return shuffle(call, left, right, range(2 * left.type.count))


def llvm_function(call: Call, name: str, arguments: list[Any], result: Any = None) -> Any:
    signature = ir.FunctionType(
        result or arguments[0].type, [argument.type for argument in arguments]
    )
    function = cgutils.get_or_insert_function(call.builder.module, signature, f"llvm.{name}")
    return call.builder.call(function, arguments)


def _address(call: Call, vector: VectorType) -> Any:
    builder, array_type = call.builder, call.types[0]
    offset = cgutils.intp_t(0)
    array = call.context.make_array(array_type)(call.context, builder, call.values[0])
    for axis, extent in enumerate(cgutils.unpack_tuple(builder, array.shape)[:-1]):
        offset = builder.add(builder.mul(offset, extent), call.cast(axis + 1, types.intp))
    first = builder.gep(array.data, [builder.mul(offset, offset.type(LANES))])
    return builder.bitcast(first, call.context.get_value_type(vector).as_pointer())


def _loader(n_vectors: int) -> Any:
    def result(array: Any, *index: Any) -> VectorType | None:
        return VectorType(array.dtype, n_vectors * LANES) if _fits(array, index) else None

    return primitive(result)(lambda call: call.builder.load(_address(call, call.result), align=1))


# load(array, *index) and its kin give what starts at that vector.
load, load_wide, load_row = _loader(1), _loader(WIDE), _loader(SLOTS)


@primitive(lambda array, _offset: VectorType(array.dtype))
def load_from_byte(call: Call) -> Any:
    """load_from_byte(array, offset), which spares an inner loop a multiplication."""
    array = call.context.make_array(call.types[0])(call.context, call.builder, call.values[0])
    pointer = call.context.get_value_type(call.result).as_pointer()
    start = call.builder.bitcast(array.data, cgutils.voidptr_t)
    address = call.builder.gep(start, [call.cast(1, types.intp)])
    return call.builder.load(call.builder.bitcast(address, pointer), align=1)


@primitive(lambda array, _offset: VectorType(array.dtype, HALF))
def load_half(call: Call) -> Any:
    """load_half(array, offset): HALF lanes, from any entry of the array's memory on."""
    array = call.context.make_array(call.types[0])(call.context, call.builder, call.values[0])
    pointer = call.context.get_value_type(call.result).as_pointer()
    address = call.builder.gep(array.data, [call.cast(1, types.intp)])
    return call.builder.load(call.builder.bitcast(address, pointer), align=1)


@primitive(lambda array, _index: VectorType(array.dtype))
def load_within(call: Call) -> Any:
    """load_within(array, index): that vector of a flat array, with zeros past its end."""
    builder, vector = call.builder, call.context.get_value_type(call.result)
    array = call.context.make_array(call.types[0])(call.context, builder, call.values[0])
    first = builder.mul(call.cast(1, types.intp), cgutils.intp_t(LANES))
    left, lanes = (
        builder.trunc(builder.sub(array.nitems, first), _INDEX),
        ir.VectorType(_INDEX, LANES),
    )
    mask = builder.icmp_signed("<", lanes([*range(LANES)]), _in_every_lane(call, left, LANES))
    address = builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())
    name = f"masked.load.v{LANES}{vector.element}.p0"
    return llvm_function(call, name, [address, _INDEX(1), mask, vector(None)], vector)


@primitive(lambda to, *at: types.none if _fits(to, at[:-1]) and to.dtype == at[-1].dtype else None)
def store(call: Call) -> Any:
    """store(array, *index, vector or row)"""
    call.builder.store(call.values[-1], _address(call, call.types[-1]), align=1)
    return call.context.get_dummy_value()


@primitive(lambda *parts: VectorType(parts[0].dtype, len(parts) * parts[0].length))
def concatenate(call: Call) -> Any:
    """concatenate(*vectors), of which there must be a power of two."""
    return join(call, call.values)


@primitive(lambda vector: VectorType(types.uint8, vector.length * vector.dtype.bitwidth // 8))
def as_bytes(call: Call) -> Any:
    return call.builder.bitcast(call.values[0], call.context.get_value_type(call.result))


@primitive(lambda low, _high: VectorType(types.uint16, low.length))
def from_bytes(call: Call) -> Any:
    """from_bytes(low, high): 16-bit lanes. That is far quicker than to widen and shift."""
    length, pieces = call.result.length, []
    for start in range(0, length, 2 * LANES):
        low, high = (shuffle(call, x, x, range(start, start + 2 * LANES)) for x in call.values)
        for half in (0, LANES):
            places = [half + lane // 2 + lane % 2 * 2 * LANES for lane in range(2 * LANES)]
            pieces.append(shuffle(call, low, high, places))
    return call.builder.bitcast(join(call, pieces), call.context.get_value_type(call.result))


@primitive(lambda vector: VectorType(types.uint32 if _is_float(vector) else types.float32))
def reinterpret(call: Call) -> Any:
    """The bits of floats as integers, or the other way round."""
    return call.builder.bitcast(call.values[0], call.context.get_value_type(call.result))


@primitive(lambda _value, model: VectorType(model.dtype, getattr(model, "length", LANES)))
def repeat(call: Call) -> Any:
    """repeat(scalar, model): the scalar in every lane, typed like an array, vector or row."""
    return _lanes(call, 0, call.result)


@primitive(lambda _first, _second, model: VectorType(model.dtype))
def in_halves(call: Call) -> Any:
    """in_halves(scalar, scalar, model): as `repeat`, with one in each half of the lanes."""
    return join(call, [_lanes(call, own, VectorType(call.result.dtype, HALF)) for own in (0, 1)])


@primitive(lambda vector, model: VectorType(model.dtype, vector.length))
def integers(call: Call) -> Any:
    """integers(vector, model): in the dtype of an array or vector. Floats are rounded down."""
    source, target = call.types[0], call.context.get_value_type(call.result)
    if source == call.result:
        return call.values[0]
    if _is_float(source):
        return call.builder.fptoui(call.values[0], target)
    widens = call.result.dtype.bitwidth > source.dtype.bitwidth
    return (call.builder.zext if widens else call.builder.trunc)(call.values[0], target)


@primitive(lambda vector: VectorType(types.float32, vector.length))
def floats(call: Call) -> Any:
    convert = call.builder.sitofp if call.types[0].dtype.signed else call.builder.uitofp
    return convert(call.values[0], call.context.get_value_type(call.result))


@primitive(lambda _mask, chosen, other: _same(chosen, other))
def where(call: Call) -> Any:
    """where(mask, vector, vector or scalar)"""
    return call.builder.select(call.values[0], call.values[1], _lanes(call, 2, call.result))


@primitive(lambda _mask: types.int64)
def to_bits(call: Call) -> Any:
    """to_bits(mask): an integer whose bit i is lane i."""
    word = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].length))
    return call.builder.zext(word, ir.IntType(64))


@primitive(lambda _mask: types.boolean)
def any_lane(call: Call) -> Any:
    word = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].length))
    return call.builder.icmp_unsigned("!=", word, word.type(0))


@primitive(lambda _word: _MASK)
def from_bits(call: Call) -> Any:
    """from_bits(integer): a mask whose lane i is bit i."""
    return call.builder.bitcast(call.cast(0, types.uint32), ir.VectorType(ir.IntType(1), LANES))


@primitive(_same)
def maximum(call: Call) -> Any:
    return call.builder.select(_compare(call, ">"), *_operands(call))


@primitive(_same)
def minimum(call: Call) -> Any:
    return call.builder.select(_compare(call, "<"), *_operands(call))


@primitive(lambda vector: vector)
def square_root(call: Call) -> Any:
    return llvm_function(call, f"sqrt.v{call.result.length}f32", [call.values[0]])


def _over_lanes(name: str, *start: Any) -> Any:
    def emit(call: Call) -> Any:
        function = f"vector.reduce.{name}.v{call.types[0].length}f32"
        result = llvm_function(call, function, [*start, call.values[0]], ir.FloatType())
        result.fastmath.update(("reassoc", "nnan"))
        return result

    return primitive(lambda vector: vector.dtype)(emit)


# Of floats, which are taken in any order.
rough_sum, largest_lane = _over_lanes("fadd", ir.FloatType()(-0.0)), _over_lanes("fmax")


@primitive(lambda vector: vector)
def ones_by_lane(call: Call) -> Any:
    """How many bits are set in each lane."""
    name = f"ctpop.v{call.result.length}i{call.result.dtype.bitwidth}"
    return llvm_function(call, name, [call.values[0]])


def _saturating(name: str) -> Any:
    def emit(call: Call) -> Any:
        suffix = f"v{call.result.length}i{call.result.dtype.bitwidth}"
        return llvm_function(call, f"{name}.sat.{suffix}", _operands(call))

    return primitive(_same)(emit)


# By how much the first integer exceeds the second, or zero; and their sum, or the most that fits.
excess, capped_sum = _saturating("usub"), _saturating("uadd")


def _compare(call: Call, relation: str) -> Any:
    if _is_float(call.types[0]):
        return call.builder.fcmp_ordered(relation, *_operands(call))
    is_signed = call.types[0].dtype.signed
    compare = call.builder.icmp_signed if is_signed else call.builder.icmp_unsigned
    return compare(relation, *_operands(call))


def _define_arithmetic(name: str, on_integers: str | None, on_floats: str | None = None) -> None:
    def emit(call: Call) -> Any:
        if _is_float(call.result):
            return getattr(call.builder, str(on_floats))(*_operands(call), flags=["contract"])
        return getattr(call.builder, str(on_integers))(*_operands(call))

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        primitive(_same, function, VectorType)(emit)


def _define_comparison(function: Any, relation: str) -> None:
    define = primitive(
        lambda left, right: _same(left, right) and VectorType(types.boolean, left.length),
        function,
        VectorType,
    )
    define(lambda call: _compare(call, relation))


_define_arithmetic("add", "add", "fadd")
_define_arithmetic("sub", "sub", "fsub")
_define_arithmetic("mul", "mul", "fmul")
_define_arithmetic("truediv", None, "fdiv")
_define_arithmetic("and", "and_")
_define_arithmetic("or", "or_")
_define_arithmetic("xor", "xor")
_define_arithmetic("lshift", "shl")
_define_arithmetic("rshift", "lshr")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.lt, "<")
_define_comparison(operator.eq, "==")
