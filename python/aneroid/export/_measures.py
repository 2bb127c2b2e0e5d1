"""How the written file's results compare with PyTorch's, in terms that several tasks share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from aneroid import _command
from aneroid.export._request import Request
from aneroid.export._sources import Example

#: Figures by name, and a clause that states them.
Measured = tuple[dict[str, float], str]


def written_results(request: Request, examples: Sequence[Any], method: str = "") -> list[Example]:
    """Return what the file gives on this machine."""
    with _command.status("running the written file"):
        session = request.session(method)
        return [tuple(torch.tensor(own).float() for own in session(*step)) for step in examples]


def compare_choices(ours: Tensor, right: Tensor, noun: str) -> Measured:
    """Compare rows of probabilities."""
    same = float((ours.argmax(-1) == right.argmax(-1)).float().mean())
    change = (ours - right).abs().amax(-1)
    mean, most = float(change.mean()), float(change.max())
    return (
        {"same_label": same, "mean_probability_change": mean, "largest_probability_change": most},
        f"The same label for {same:.1%} of {noun}; probabilities move by {mean:.2g} on average "
        f"and {most:.2g} at most",
    )


def counted(count: int, noun: str) -> str:
    """Return "1 photo" or "3 photos"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
