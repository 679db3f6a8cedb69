"""Operations for which some CPUs have a special instruction. Each gives the same on any CPU."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from mdrtool.kernels.compiling import Call, primitive
from mdrtool.kernels.vectors import LANES, VectorType, join, llvm_function, shuffle

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_HIGH_MULTIPLIES = (("avx512bw", "x86.avx512.pmulhu.w.512", 32), ("avx2", "x86.avx2.pmulhu.w", 16))
_PAIRED_PRODUCTS = (("avx512bw", "x86.avx512.pmaddw.d.512", 32), ("avx2", "x86.avx2.pmadd.wd", 16))
_ROUGH_INVERSES = (("avx512f", "x86.avx512.rcp14.ps.512", 16), ("avx", "x86.avx.rcp.ps.256", 8))


def _has_feature(call: Call, feature: str) -> bool:
    return f"+{feature}" in call.context.codegen().magic_tuple()[2].split(",")


def _in_pieces(call: Call, vectors: tuple[Any, ...], width: int) -> list[list[Any]]:
    """The operands of each instruction that takes so many lanes."""
    pieces = [range(start, start + width) for start in range(0, vectors[0].type.count, width)]
    return [[shuffle(call, own, own, piece) for own in vectors] for piece in pieces]


def _element(call: Call, array: int, index: int) -> Any:
    """The address of array[index], where both are arguments of the call."""
    data = call.context.make_array(call.types[array])(
        call.context, call.builder, call.values[array]
    )
    return call.builder.gep(data.data, [call.cast(index, types.intp)])


@primitive(lambda first, _second: first)
def multiply_high(call: Call) -> Any:
    """The upper half of each product: a count times a fixed-point fraction, rounded down."""
    operands, bits, length = call.values, call.result.dtype.bitwidth, call.result.length
    # LLVM loses sight of x86's instruction for this when one operand is constant in a loop.
    for feature, name, width in _HIGH_MULTIPLIES:
        if bits == 16 and _has_feature(call, feature):
            pairs = _in_pieces(call, operands, width)
            return join(call, [llvm_function(call, name, pair) for pair in pairs])
    wide = ir.VectorType(ir.IntType(2 * bits), length)
    product = call.builder.mul(*(call.builder.zext(operand, wide) for operand in operands))
    return call.builder.trunc(call.builder.lshr(product, wide([bits] * length)), operands[0].type)


def _ones_by_half(call: Call, halves: Any) -> Any:
    length = halves.type.count
    if _has_feature(call, "avx512bitalg") or not _has_feature(call, "avx2"):
        return llvm_function(call, f"ctpop.v{length}i16", [halves])
    # LLVM would take three instructions to add the two bytes' counts.
    in_bytes = ir.VectorType(_BYTE, 2 * length)
    counts = llvm_function(call, f"ctpop.v{2 * length}i8", [call.builder.bitcast(halves, in_bytes)])
    pairs = _in_pieces(call, (counts, in_bytes([1] * 2 * length)), 32)
    sums = ir.VectorType(halves.type.element, 16)
    return join(call, [llvm_function(call, "x86.avx2.pmadd.ub.sw", pair, sums) for pair in pairs])


@primitive(lambda words, _weights: VectorType(types.int32, words.length))
def weigh_ones(call: Call) -> Any:
    """weigh_ones(words, weights): each 32-bit word's set bits, a half at its own signed weight."""
    builder, (words, weights) = call.builder, call.values
    halves = builder.bitcast(words, weights.type)
    length = weights.type.count
    operands = _ones_by_half(call, halves), weights
    for feature, name, width in _PAIRED_PRODUCTS:
        if _has_feature(call, feature):
            pairs, sums = _in_pieces(call, operands, width), ir.VectorType(_INT, width // 2)
            return join(call, [llvm_function(call, name, pair, sums) for pair in pairs])
    products = builder.mul(*(builder.sext(own, ir.VectorType(_INT, length)) for own in operands))
    return builder.add(*(shuffle(call, products, products, range(n, length, 2)) for n in (0, 1)))


@primitive(lambda vector: vector)
def rough_inverse(call: Call) -> Any:
    """Of floats, to within a part in 2,000. Alone here, it differs between CPUs."""
    builder, vector, length = call.builder, call.values[0], call.result.length
    for feature, name, width in _ROUGH_INVERSES:
        if _has_feature(call, feature):
            parts = _in_pieces(call, call.values, width)
            mask = [parts[0][0].type(None), ir.IntType(16)(-1)] if width == 16 else []
            return join(call, [llvm_function(call, name, part + mask) for part in parts])
    return builder.fdiv(vector.type([1.0] * length), vector)


@primitive(lambda first, _second, _third: types.UniTuple(first, 2))
def add_bits(call: Call) -> Any:
    """The sum and the carry of three vectors of 16-bit lanes, bit by bit."""
    builder, (first, second, third) = call.builder, call.values
    if _has_feature(call, "avx512f"):
        # The carry is taken from the sum, so that no register has to be copied.
        name, words = "x86.avx512.pternlog.d.512", ir.VectorType(_INT, 16)
        ones, *addends = (builder.bitcast(value, words) for value in call.values)
        total = llvm_function(call, name, [ones, *addends, _INT(0b10010110)])
        carry = llvm_function(call, name, [*addends, total, _INT(0b11010100)])
        both = [builder.bitcast(result, first.type) for result in (total, carry)]
    else:
        odd = builder.xor(first, second)
        carry = builder.or_(builder.and_(first, second), builder.and_(odd, third))
        both = [builder.xor(odd, third), carry]
    return call.context.make_tuple(builder, call.result, both)


@primitive(lambda _word: types.int64)
def count_ones(call: Call) -> Any:
    return call.builder.ctpop(call.values[0])


@primitive(lambda _array, _place, _word, _first: types.none)
def list_ones(call: Call) -> Any:
    """list_ones(array, place, word, first): write 64 · (first + i) for each bit i that is set.

    The array holds 32-bit integers. Up to 16 entries after the last may be overwritten.
    """
    builder, word, first = call.builder, call.values[2], call.cast(3, types.uint32)
    if _has_feature(call, "avx512vbmi2"):
        state, write = _compressed(call, word), _write_sixteen
    else:
        state, write = word, _write_four
    cursor = cgutils.alloca_once_value(builder, _element(call, 0, 1))
    remainder = cgutils.alloca_once_value(builder, state)
    end = builder.gep(builder.load(cursor), [builder.ctpop(word)])
    # Writing a few too many is cheaper than a branch that depends on the data.
    loop, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    written, state = write(call, builder.load(cursor), builder.load(remainder), first)
    builder.store(builder.gep(builder.load(cursor), [_WORD(written)]), cursor)
    builder.store(state, remainder)
    builder.cbranch(builder.icmp_unsigned("<", builder.load(cursor), end), loop, done)
    builder.position_at_end(done)
    return call.context.get_dummy_value()


def _compressed(call: Call, word: Any) -> Any:
    places = ir.VectorType(_BYTE, 64)(list(range(64)))
    mask = call.builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
    return llvm_function(call, "x86.avx512.mask.compress.v64i8", [places, places, mask])


def _write_sixteen(call: Call, cursor: Any, places: Any, first: Any, /) -> tuple[int, Any]:
    builder, sixteen = call.builder, ir.VectorType(_INT, 16)
    firsts = builder.insert_element(sixteen(None), first, _INT(0))
    numbers = builder.zext(shuffle(call, places, places, range(16)), sixteen)
    numbers = builder.add(numbers, shuffle(call, firsts, firsts, [0] * 16))
    numbers = builder.shl(numbers, sixteen([6] * 16))
    builder.store(numbers, builder.bitcast(cursor, sixteen.as_pointer()), align=1)
    return 16, shuffle(call, places, places, range(16, 80))


def _write_four(call: Call, cursor: Any, word: Any, first: Any, /) -> tuple[int, Any]:
    builder = call.builder
    for step in range(4):
        place = builder.trunc(builder.cttz(word, cgutils.false_bit), _INT)
        builder.store(
            builder.shl(builder.add(place, first), _INT(6)), builder.gep(cursor, [_WORD(step)])
        )
        word = builder.and_(word, builder.sub(word, _WORD(1)))
    return 4, word


@primitive(lambda array, _places: VectorType(array.dtype))
def gather(call: Call) -> Any:
    """gather(array, vector): the 32-bit entries at those places."""
    builder, places = call.builder, call.values[1]
    data = call.context.make_array(call.types[0])(call.context, builder, call.values[0]).data
    addresses = builder.gep(data, [places], source_etype=cgutils.int32_t)
    # llvmlite does not know that a vector of indices gives a vector of addresses.
    addresses.type = ir.VectorType(data.type, LANES)
    everywhere = ir.VectorType(cgutils.bool_t, LANES)([1] * LANES)
    arguments = [addresses, cgutils.int32_t(4), everywhere, places.type(None)]
    return llvm_function(call, f"masked.gather.v{LANES}i32.v{LANES}p0", arguments, places.type)


@primitive(lambda _row: types.boolean)
def can_shuffle(call: Call) -> Any:
    return cgutils.bool_t(_has_feature(call, "avx512f"))


@primitive(lambda words, _places: words)
def shuffled(call: Call) -> Any:
    """shuffled(vector, places): its lanes at those places, modulo LANES. Only if can_shuffle."""
    if not _has_feature(call, "avx512f"):
        return call.values[0]
    halves = (range(LANES // 2), range(LANES // 2, LANES))
    (low, high), places = ([shuffle(call, x, x, half) for half in halves] for x in call.values)
    name = "x86.avx512.vpermi2var.d.512"
    return join(call, [llvm_function(call, name, [low, half, high]) for half in places])


@primitive(lambda _array, _index: types.none)
def prefetch(call: Call) -> Any:
    """prefetch(array, flat index): start to bring that element into the cache."""
    address = call.builder.bitcast(_element(call, 0, 1), _BYTE.as_pointer())
    llvm_function(call, "prefetch.p0", [address, _INT(0), _INT(3), _INT(1)], ir.VoidType())
    return call.context.get_dummy_value()
