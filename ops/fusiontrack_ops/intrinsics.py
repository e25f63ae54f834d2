# mypy: allow-untyped-defs
"""What the CPU kernels need and Numba lacks: SIMD vectors, raw addresses, stack memory and an atomic counter.

A `Vector` holds one head's channels in registers; LLVM splits it to fit whatever the processor has.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FAST = ("reassoc", "contract", "nsz")  # reordering and fused multiply-add; NaN and infinity still propagate
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype, width):
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, vector):
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


def _lanes(builder, vector, lanes):
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes)))


def _spread(context, builder, value, kind, vector):
    """`value` as a `vector`: a scalar goes to every lane."""
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    return _lanes(
        builder, builder.insert_element(context.get_value_type(vector)(None), scalar, _INT32(0)), [0] * vector.width
    )


@intrinsic(prefer_literal=True)
def zeros(_, dtype, width):
    vector = Vector(dtype.instance_type, width.literal_value)
    return vector(dtype, width), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_, address, like):
    def emit(context, builder, signature, args):
        return builder.load(builder.inttoptr(args[0], args[1].type.as_pointer()), align=like.dtype.bitwidth // 8)

    return like(types.int64, like), emit


@intrinsic
def store(_, address, vector):
    def emit(context, builder, signature, args):
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=vector.dtype.bitwidth // 8)

    return types.void(types.int64, vector), emit


@intrinsic
def fma(_, a, b, c):
    """a * b + c, where `a` may be a scalar."""

    def emit(context, builder, signature, args):
        product = builder.fmul(_spread(context, builder, args[0], a, b), args[1], flags=_FAST)
        return builder.fadd(product, args[2], flags=_FAST)

    return b(a, b, c), emit


@intrinsic
def dot(_, a, b):
    def emit(context, builder, signature, args):
        product = builder.fmul(*args, flags=_FAST)
        scalar = product.type.element
        name = f"llvm.vector.reduce.fadd.v{a.width}f{a.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(scalar, [scalar, product.type]), name)
        return builder.call(reduce, [scalar(-0.0), product], fastmath=_FAST)

    return a.dtype(a, b), emit


@intrinsic
def prefetch(_, address):
    def emit(context, builder, signature, args):
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), _INT32(0), _INT32(3), _INT32(1)])

    return types.void(types.int64), emit


@intrinsic
def address_of(_, memory):
    return types.int64(memory), lambda context, builder, signature, args: builder.ptrtoint(args[0], ir.IntType(64))


@intrinsic(prefer_literal=True)
def stack(_, dtype, count):
    """Uninitialised memory that nothing else can alias, so that loops over it vectorise."""

    def emit(context, builder, signature, args):
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype.instance_type), size=count.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(dtype.instance_type)(dtype, count), emit


@intrinsic
def take_ticket(_, counter):
    """Add one to `counter[0]` atomically and return what it held."""

    def emit(context, builder, signature, args):
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit
