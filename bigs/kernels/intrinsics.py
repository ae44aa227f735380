"""What Python cannot say: vector instructions, prefetching, bit casts and calls by address.

The vector loops are written out because LLVM's own leave rows of under 32 features to a scalar
remainder, and choose their order of summation by the CPU.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic

from bigs.kernels.layout import LANES

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _numba_intrinsic

_INT, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)
_STREAMS = 4  # independent sums, to hide the latency of an addition


def _forbid_unrolling(back_edge: Any) -> None:
    """On a short row, the set-up of an unrolled loop costs more than the loop."""
    module = back_edge.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = module.add_metadata([ir.MetaDataString(module, str(len(module.metadata))), hint])
    loop.operands = (loop, hint)  # LLVM knows a loop's node by its naming itself
    back_edge.set_metadata("llvm.loop", loop)


class _Sweep:
    """Emits a loop over row `i` of a dense matrix beside row `k` of a padded one."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        (self.row, self.width), (self.weights, _) = (
            self._row(context, signature.args[at : at + 2], arguments[at : at + 2]) for at in (0, 2)
        )

    def _row(self, context: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
        matrix = context.make_array(kinds[0])(context, self.builder, values[0])
        width = self.builder.extract_value(matrix.shape, 1)
        index = context.cast(self.builder, values[1], kinds[1], types.int64)
        return self.builder.gep(matrix.data, [self.builder.mul(index, width)]), width

    def splat(self, value: Any) -> Any:
        vector = ir.VectorType(value.type, LANES)(None)
        first = self.builder.insert_element(vector, value, _INT(0))
        return self.builder.shuffle_vector(first, vector, ir.VectorType(_INT, LANES)(None))

    def each(self, body: Callable[[int, Any, Any], None]) -> None:
        """Call `body(stream, features, address of their weights)` for every vector of the row."""
        builder = self.builder

        def at(base: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(base, [offset]), _VECTOR.as_pointer())

        start = _LONG(0)
        for streams in (_STREAMS, 1):
            stop = builder.and_(self.width, _LONG(-LANES * streams))
            with cgutils.for_range_slice(builder, start, stop, _LONG(LANES * streams)) as (first, _):
                for stream in range(streams):
                    offset = builder.add(first, _LONG(stream * LANES))
                    body(stream, builder.load(at(self.row, offset), align=4), at(self.weights, offset))
                loop = builder.block
            _forbid_unrolling(loop.terminator)
            start = stop
        left = builder.trunc(builder.sub(self.width, start), _INT)
        with builder.if_then(builder.icmp_signed(">", left, _INT(0))):
            mask = builder.icmp_signed("<", ir.VectorType(_INT, LANES)(list(range(LANES))), self.splat(left))
            operands = [at(self.row, start), _INT(4), mask, _VECTOR(None)]
            kind = ir.FunctionType(_VECTOR, [operand.type for operand in operands])
            load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{LANES}f32.p0")
            body(1, builder.call(load, operands), at(self.weights, start))

    def total(self, factors: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
        """The sum, as a double, of the products of `factors(features, weights)`."""
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(_STREAMS)]

        def accumulate(stream: int, features: Any, address: Any) -> None:
            product = builder.fmul(*factors(features, builder.load(address, align=4)), flags=_FUSED)
            builder.store(builder.fadd(builder.load(sums[stream]), product, flags=_FUSED), sums[stream])

        self.each(accumulate)
        a, b, c, d = map(builder.load, sums)
        vector = builder.fadd(builder.fadd(a, c), builder.fadd(b, d))
        for half in (4, 2, 1):
            upper = ir.VectorType(_INT, LANES)([(lane + half) % LANES for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, upper))
        return builder.fpext(builder.extract_element(vector, _INT(0)), _DOUBLE)


@intrinsic
def dense_dot(_: Any, rows: Any, i: Any, vectors: Any, k: Any) -> Any:
    def emit(*site: Any) -> Any:
        return _Sweep(*site).total(lambda features, weights: (features, weights))

    return types.float64(rows, i, vectors, k), emit


@intrinsic
def dense_distance(_: Any, rows: Any, i: Any, vectors: Any, k: Any, scale: Any) -> Any:
    """‖rows[i] − scale × vectors[k]‖²"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sweep = _Sweep(context, builder, signature, arguments)
        scales = sweep.splat(arguments[4])

        def twice_the_difference(features: Any, weights: Any) -> tuple[Any, Any]:
            difference = builder.fsub(features, builder.fmul(scales, weights, flags=_FUSED), flags=_FUSED)
            return difference, difference

        return sweep.total(twice_the_difference)

    return types.float64(rows, i, vectors, k, types.float32), emit


@intrinsic
def dense_add(_: Any, rows: Any, i: Any, vectors: Any, k: Any, factor: Any) -> Any:
    """vectors[k] += factor × rows[i]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sweep = _Sweep(context, builder, signature, arguments)
        factors = sweep.splat(arguments[4])

        def add(_: int, features: Any, address: Any) -> None:
            change = builder.fmul(factors, features, flags=_FUSED)
            builder.store(
                builder.fadd(builder.load(address, align=4), change, flags=_FUSED), address, align=4
            )

        sweep.each(add)

    return types.void(rows, i, vectors, k, types.float32), emit


@intrinsic
def prefetch(_: Any, array: Any, flat_index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # read, keep near, data

    return types.void(array, types.int64), emit


@intrinsic
def power_of_two(_: Any, shifted: Any) -> Any:
    """2ⁿ, from the double n + 1.5 × 2⁵², whose lowest bits are n."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        exponent = builder.add(builder.bitcast(arguments[0], _LONG), _LONG(1023))
        return builder.bitcast(builder.shl(exponent, _LONG(52)), _DOUBLE)

    return types.float64(types.float64), emit


@intrinsic
def call_user(_: Any, function: Any, z: Any, y: Any, fault: Any) -> Any:
    """Call a user's formula by its address, which, unlike passing the function, keeps the kernel cached."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_DOUBLE, [_DOUBLE, _DOUBLE, _DOUBLE.as_pointer()])
        slot = builder.inttoptr(arguments[3], _DOUBLE.as_pointer())
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [*arguments[1:3], slot])

    return types.float64(types.uintp, types.float64, types.float64, types.uintp), emit
