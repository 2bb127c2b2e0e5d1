"""What `coreai.authoring` has no public way to say: states, control flow, and packed integers.

Apple's own converter reaches into `coreai._compiler` for the same. Apple does not version that, so
all use of it is here, and the extra pins the wheel.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from coreai._compiler import ir
from coreai._compiler.dialects import coreai as raw
from coreai._compiler.dialects.coreai.constant import create_elements_attr
from coreai.authoring import Value

Body = Callable[[list[Value]], list[Value]]


def _wrapped(values: Any) -> list[Value]:
    many = [values] if isinstance(values, ir.Value) else values
    return [Value._from_mlir(value) for value in many]


def _unwrapped(values: Sequence[Value]) -> list[Any]:
    return [value._to_mlir() for value in values]


def packed_integers(packed: Any, shape: Sequence[int], dtype: str) -> Value:
    """Return a constant of a dtype under 8 bits, such as "uint6", from its stream of bytes."""
    signed = ir.IntegerType.get_signed if dtype.startswith("int") else ir.IntegerType.get_unsigned
    kind = ir.RankedTensorType.get(list(shape), signed(int(dtype[-1])))
    value = create_elements_attr(ir.Location.unknown(), kind, packed)
    return Value._from_mlir(raw.ConstantOp(value=value).result)


def finish_graph(graph: Any, outputs: Mapping[str, Value], states: Mapping[int, str]) -> None:
    """Declare the outputs with their inferred types, and which inputs they are the new value of."""
    op = graph._callable
    op.set_outputs_spec_from_dict({name: value._to_mlir() for name, value in outputs.items()})
    attributes = [{entry.name: entry.attr for entry in own} for own in op.arg_attrs or []]
    for place, output in states.items():
        attributes[place]["MutableBuffers.buffer_mutation"] = ir.StringAttr.get(output)
    op.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in attributes])


def branch(condition: Value, types: Sequence[Any], bodies: Sequence[Body]) -> list[Value]:
    """Return the results of the first body if `condition` holds, else those of the second."""
    results, blocks = raw.if_([kind._to_mlir() for kind in types], condition._to_mlir())
    for block, body in zip(blocks, bodies, strict=True):
        with block:
            raw.yield_(_unwrapped(body([])))
    return _wrapped(results)


def loop(first: Sequence[Value], condition: Body, body: Body) -> list[Value]:
    """Return the values that `body` leads to, for as long as `condition` holds."""
    values = _unwrapped(first)
    results, (before, after) = raw.while_([value.type for value in values], values)
    with before:
        goes_on = condition(_wrapped(before.arguments))[0]
        raw.condition(goes_on._to_mlir(), *before.arguments)
    with after:
        raw.yield_(_unwrapped(body(_wrapped(after.arguments))))
    return _wrapped(results)
