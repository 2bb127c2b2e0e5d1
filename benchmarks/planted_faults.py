"""Plants faults in pretrained models, and counts what the default verdict stops.

Each fault is planted in the exported program, which is then compiled and verified
against what PyTorch gives for the sound one. Exits 1 if a harmful fault passes, or if a sound fp16
build does not.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from real_tasks import TASKS, Outputs, Task
from torch.export import ExportedProgram
from torch.fx import Node

import aneroid

aten = torch.ops.aten
# A build that keeps less than this of its task is harmed. A perplexity may rise by a third,
# which is more than a good 5-bit model's does; choices and vectors are held more tightly.
LEAST_KEPT = {"same_perplexity": 0.75, "same_choices": 0.9, "same_similarities": 0.95}
COMPRESSIONS = ("int8", "palette4", "palette2")
LAYERS = (aten.linear.default, aten.conv2d.default, aten.addmm.default)
ATTENTION = aten.scaled_dot_product_attention.default
ACTIVATIONS = (aten.relu.default, aten.gelu.default, aten.silu.default, aten.tanh.default)


class AbsentError(Exception):
    """The model has no place for this fault."""


def middle(items: list[Any]) -> Any:
    """Return the item that a fault goes in."""
    if not items:
        raise AbsentError
    return items[len(items) // 2]


def nodes(program: ExportedProgram, *targets: Any) -> list[Node]:
    """Return the calls of these ops."""
    return [node for node in program.graph.nodes if node.target in targets]


def weights(program: ExportedProgram) -> list[torch.Tensor]:
    """Return the layers' weights, in order."""
    names = program.graph_signature.inputs_to_parameters
    used = [n.name for node in nodes(program, *LAYERS) for n in node.all_input_nodes]
    found = [program.state_dict[names[name]] for name in used if name in names]
    return [weight for weight in found if weight.dim() > 1]


def vectors(program: ExportedProgram, ending: str) -> list[torch.Tensor]:
    """Return the biases, or the norms' scales."""
    return [v for name, v in program.state_dict.items() if name.endswith(ending) and v.dim() == 1]


def swapped_layers(program: ExportedProgram) -> None:
    """Two layers have each other's weights."""
    pairs = itertools.combinations(weights(program), 2)
    a, b = middle([(a, b) for a, b in pairs if a.shape == b.shape])
    a.data, b.data = b.data, a.data


def dropped_bias(program: ExportedProgram) -> None:
    """One bias is lost."""
    middle(vectors(program, "bias")).zero_()


def dropped_biases(program: ExportedProgram) -> None:
    """Every bias is lost."""
    middle([bias.zero_() for bias in vectors(program, "bias")])


def dropped_norm_scale(program: ExportedProgram) -> None:
    """One norm does not scale."""
    middle(vectors(program, "weight")).fill_(1)


def transposed_weight(program: ExportedProgram) -> None:
    """One weight is read in the wrong order."""
    weight = middle(weights(program))
    weight.copy_(weight.transpose(0, 1).reshape(weight.shape).clone())


def shifted_rows(program: ExportedProgram) -> None:
    """One weight is read from an offset that is a row out."""
    weight = middle(weights(program))
    weight.copy_(weight.roll(1, 0))


def truncated_weight(program: ExportedProgram) -> None:
    """The last quarter of one weight is zeros."""
    weight = middle(weights(program))
    weight[-len(weight) // 4 :] = 0


def doubled_scale(program: ExportedProgram) -> None:
    """One weight is twice its size."""
    middle(weights(program)).mul_(2)


def dropped_residual(program: ExportedProgram) -> None:
    """One skip connection is lost."""
    sums = nodes(program, aten.add.Tensor, aten.add_.Tensor)
    node = middle(
        [
            n
            for n in sums
            if any(
                a.target in LAYERS or "norm" in a.name or "dropout" in a.name or "view" in a.name
                for a in n.all_input_nodes
            )
            and len(n.all_input_nodes) == 2
        ]
    )
    order = list(program.graph.nodes)
    branch = max(node.all_input_nodes, key=order.index)
    node.target, node.args = aten.clone.default, (branch,)


def dropped_activation(program: ExportedProgram) -> None:
    """One activation is lost."""
    node = middle(nodes(program, *ACTIVATIONS))
    node.target, node.args, node.kwargs = aten.clone.default, node.args[:1], {}


def wrong_mask(program: ExportedProgram) -> None:
    """Attention sees padding, or the future."""
    for node in nodes(program, ATTENTION) or middle([]):
        node.args, node.kwargs = node.args[:3], {"scale": node.kwargs.get("scale")}


def wrong_attention_scale(program: ExportedProgram) -> None:
    """Attention scales its scores as if heads were four times as wide."""
    for node in nodes(program, ATTENTION) or middle([]):
        usual = node.kwargs.get("scale") or node.args[0].meta["val"].shape[-1] ** -0.5
        node.update_kwarg("scale", usual / 2)


def wrong_epsilon(program: ExportedProgram) -> None:
    """Norms add 0.01."""
    places = {aten.layer_norm.default: 4, aten.batch_norm.default: 7}
    for node in nodes(program, *places) or middle([]):
        at = places[node.target]
        node.args = (*node.args[:at], 0.01, *node.args[at + 1 :])


FAULTS: list[Callable[[ExportedProgram], None]] = [
    swapped_layers,
    dropped_bias,
    dropped_biases,
    dropped_norm_scale,
    transposed_weight,
    shifted_rows,
    truncated_weight,
    doubled_scale,
    dropped_residual,
    dropped_activation,
    wrong_mask,
    wrong_attention_scale,
    wrong_epsilon,
]


@contextlib.contextmanager
def restored(program: ExportedProgram) -> Iterator[None]:
    """Undo what is done to the program's nodes and weights."""
    calls = [(node, node.target, node.args, node.kwargs) for node in program.graph.nodes]
    values = [(value, value.clone()) for value in program.state_dict.values()]
    try:
        yield
    finally:
        for node, target, args, kwargs in calls:
            node.target, node.args, node.kwargs = target, args, kwargs
        for value, saved in values:
            value.data = saved


class Bench:
    """One model, and the tally of its builds."""

    def __init__(self, name: str, task: Task, folder: Path, tally: Counter[str]) -> None:
        self.name, self.task, self.path, self.tally = name, task, folder / "m.pte", tally
        self.program = torch.export.export(task.module, task.steps[0])
        self.right: Outputs = [task.module(*step).numpy() for step in task.steps]

    def judge(self, build: str, kind: str, verdict: str) -> None:
        """Print and count the file that was just written."""
        session = aneroid.Session(self.path, numerics="ane-fast")
        kept = self.task.kept([session(*step)[0] for step in self.task.steps], self.right)
        is_harmed = kept < LEAST_KEPT[self.task.kept.__name__]
        self.tally[f"{kind}, {'harmed' if is_harmed else 'unharmed'}: {verdict}"] += 1
        print(f"| {self.name} | {build} | {kept:.3f} | {verdict} |", flush=True)

    def verified(self) -> str:
        """Return the verdict on the file."""
        expect = [(output,) for output in self.right]
        return aneroid.verify(self.path, self.task.steps, expect=expect).verdict

    def run(self) -> None:
        """Build it sound, compressed, and with each fault."""
        steps = self.task.steps
        try:
            self.judge("fp16", "sound", aneroid.compile(self.program, steps, self.path).verdict)
        except aneroid.Mismatch as error:
            self.tally["sound, not written: disagrees"] += 1
            print(error)
        for scheme in COMPRESSIONS:
            try:
                verdict = aneroid.compile(self.program, steps, self.path, weights=scheme).verdict
            except aneroid.Mismatch:
                aneroid.compile(self.program, steps, self.path, weights=scheme, tolerance=1e9)
                verdict = "disagrees"
            self.judge(scheme, "compressed", verdict)
        for fault in FAULTS:
            with restored(self.program), contextlib.suppress(AbsentError):
                fault(self.program)
                self.program.graph_module.recompile()
                # With its inputs, so that an overflow does not give the fault away.
                aneroid.compile(self.program, steps[:1], self.path, tolerance=1e9)
                self.judge(fault.__name__, "fault", self.verified())


def main() -> int:
    """Run the models that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=list(TASKS), choices=TASKS)
    tally: Counter[str] = Counter()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().only:
            Bench(name, TASKS[name](), Path(folder), tally).run()
    for outcome, count in sorted(tally.items()):
        print(f"{outcome}: {count}")
    missed = [k for k in tally if ", harmed" in k and not k.endswith("disagrees")]
    withheld = [k for k in tally if k.startswith("sound") and not k.endswith(": agrees")]
    return 1 if missed or withheld else 0


if __name__ == "__main__":
    sys.exit(main())
