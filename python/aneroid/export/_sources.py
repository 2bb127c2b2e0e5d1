"""Hands modules around a checkpoint's model to the compiler, and their examples with them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from aneroid import _arrays, _command, _core, _torch
from aneroid._libraries import failing_as
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._request import Request
from aneroid.reports import CompileReport

#: One call's arguments.
Example = tuple[Tensor, ...]


class Around(torch.nn.Module):
    """A module around a model, whose own modules keep the paths by which users name layers."""

    whole: Any

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.__dict__["whole"] = model
        self._modules.update(model._modules)
        self._parameters.update(model._parameters)


def traced(
    checkpoint: Checkpoint,
    method: str,
    module: torch.nn.Module,
    example: Example,
    dynamic_shapes: Any = None,
) -> _core.Source:
    """Return the module as a source that has no inputs yet."""
    with (
        _command.status(f"tracing {method}"),
        failing_as(checkpoint.name, "PyTorch cannot export it"),
    ):
        program = torch.export.export(module, example, dynamic_shapes=dynamic_shapes)
    return _core.Source(method, _torch.load(program, f"the model in {checkpoint.name}"), [])


def results_of(
    checkpoint: Checkpoint, module: Callable[..., Any], examples: Sequence[Example]
) -> list[Example]:
    """Return what PyTorch gives for each example."""
    with _command.status("running PyTorch"), failing_as(checkpoint.name, "PyTorch fails on it"):
        return [tuple(pytree.tree_leaves(module(*example))) for example in examples]


def set_trial(
    source: _core.Source, examples: Sequence[Example], results: Sequence[Example], whose: str
) -> None:
    """Have the source judged on these. `whose` is "your", "built-in" or "generated"."""
    source.inputs = _arrays.steps(list(examples))
    source.expect(_arrays.steps(list(results), "output"))
    source.whose_inputs, source.has_generated_inputs = whose, whose == "generated"


def for_calibration(source: _core.Source, examples: Sequence[Example]) -> _core.Source:
    """Return the source as one that only calibrates the others' weights."""
    source.inputs, source.role = _arrays.steps(list(examples)), _core.Role.CALIBRATION
    return source


def compiled(
    request: Request, sources: list[_core.Source], options: _core.CompileOptions
) -> CompileReport:
    """Write the model. Raises `Mismatch` if it disagrees with PyTorch."""
    return CompileReport(_core.compile(sources, request.output, options)).require_written()


def judged_steps(report: CompileReport, count: int) -> list[int]:
    """Return which of `count` examples calibration never saw, or else all."""
    losses = (report.data["compression"] or {}).get("losses")
    return list(
        losses[0]["held_out_steps"] if losses and losses[0]["held_out_steps"] else range(count)
    )


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """Return at most `most` of the items, from all over them."""
    count = min(len(items), most)
    return [items[i * len(items) // count] for i in range(count)]
