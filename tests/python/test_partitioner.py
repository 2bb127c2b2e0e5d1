"""`aneroid.executorch.Partitioner` in the place of `CoreMLPartitioner`."""

import copy
import subprocess
import sys
from unittest import mock

import coremltools as ct
import pytest
import torch
from executorch.backends.apple.coreml.compiler import CoreMLBackend
from executorch.exir import to_edge_transform_and_lower
from exporting import Function, exported
from judges import assert_steps_agree, load_with_coremltools, run_with_executorch, run_with_torch
from torch import nn

import aneroid
from aneroid.executorch import Partitioner


@pytest.fixture(autouse=True)
def without_coremltools_converter():
    torch.manual_seed(0)
    with mock.patch.object(ct, "convert", side_effect=AssertionError("coremltools was asked")):
        yield


def lowered(path, programs, **options):
    edge = to_edge_transform_and_lower(programs, partitioner=[Partitioner(**options)])
    program = edge.to_executorch()
    path.write_bytes(bytes(program.buffer))
    plans = program.executorch_program.execution_plan
    assert {delegate.id for plan in plans for delegate in plan.delegates} == {"CoreMLBackend"}
    load_with_coremltools(path)
    return {operator.name for plan in plans for operator in plan.operators}


def kernels_left(folder, model, steps, dynamic_shapes=None, **options):
    program = exported(copy.deepcopy(model), steps[0], dynamic_shapes=dynamic_shapes)
    kernels = lowered(folder / "m.pte", program, **options)
    assert_steps_agree(run_with_executorch(folder / "m.pte", steps), run_with_torch(model, steps))
    return kernels


class Accumulator(nn.Module):
    def __init__(self, initial):
        super().__init__()
        self.register_buffer("total", initial)

    def forward(self, x):
        self.total.add_(x)
        return self.total.tanh()


def test_a_transformer_is_delegated_whole(tmp_path):
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    assert not kernels_left(tmp_path, model, [(torch.randn(1, 5, 16),)], lower_full_graph=True)


def test_what_cannot_be_lowered_is_left_to_portable_kernels(tmp_path):
    model = Function(lambda x: torch.view_as_real(torch.fft.rfft(x.relu())) * 2)
    assert "aten::_fft_r2c" in kernels_left(tmp_path, model, [(torch.randn(8),)])
    with pytest.raises(Exception, match="lower_full_graph"):
        kernels_left(tmp_path, model, [(torch.randn(8),)], lower_full_graph=True)


def test_arguments_that_the_delegate_refuses_stay_outside(tmp_path):
    model = Function(lambda x, y: (x.float() + y).sum(0))
    inputs = (torch.ones(3, dtype=torch.int8), torch.randn(2, 3))
    assert kernels_left(tmp_path, model, [inputs]) == {"dim_order_ops::_to_dim_order_copy"}


def test_skipped_ops_and_constants_left_with_the_host(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
    options = {
        "skip_ops_for_coreml_delegation": ["aten.tanh.default"],
        "take_over_constant_data": False,
    }
    assert kernels_left(tmp_path, model, [(torch.randn(3, 4),)], **options) == {"aten::tanh"}


@pytest.mark.parametrize(
    ("initial", "kernels"),
    [
        (torch.zeros(32), set()),
        (torch.ones(32), {"aten::copy_"}),
        (torch.zeros(3), {"aten::copy_"}),
    ],
)
def test_buffers_become_state_only_where_that_is_safe(tmp_path, initial, kernels):
    steps = [(torch.randn(initial.shape),) for _ in range(3)]
    assert kernels_left(tmp_path, Accumulator(initial), steps) == kernels


def test_compile_specs_are_followed(tmp_path):
    model, steps = nn.Linear(64, 64), [(torch.randn(n, 64),) for n in (2, 8)]
    shapes = ({0: torch.export.Dim("n", min=2, max=8)},)
    specs = CoreMLBackend.generate_compile_specs(
        minimum_deployment_target=ct.target.iOS17,
        op_linear_quantizer_config={"mode": "linear_symmetric", "dtype": "int8"},
    )
    program = exported(model, steps[0], dynamic_shapes=shapes)
    specs.append(
        CoreMLBackend.generate_enumerated_shapes_compile_spec(
            program, {"input": [[2, 64], [8, 64]]}
        )
    )
    kernels_left(tmp_path, model, steps, shapes, compile_specs=specs, lower_full_graph=True)
    text = aneroid.mil_text(tmp_path / "m.pte")
    assert "ios17" in text
    assert "constexpr_affine_dequantize" in text
    with pytest.raises(aneroid.Error, match=r"\[3, 64\]"):
        aneroid.run(tmp_path / "m.pte", torch.randn(3, 64))


def test_methods_share_weights(tmp_path):
    model = nn.Linear(256, 256)
    inputs = {"prefill": (torch.randn(8, 256),), "decode": (torch.randn(1, 256),)}
    lowered(tmp_path / "m.pte", {name: exported(model, x) for name, x in inputs.items()})
    assert (tmp_path / "m.pte").stat().st_size < 1.2 * 256 * 256 * 2
    for name, x in inputs.items():
        assert_steps_agree(
            run_with_executorch(tmp_path / "m.pte", [x], name), run_with_torch(model, [x])
        )


IMPORTS = [
    "from aneroid.executorch import Partitioner",
    "import executorch.backends.apple.coreml.compiler",
]
LOWERING = """
import coremltools, torch
from executorch.exir import to_edge_transform_and_lower
coremltools.convert = None
program = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),))
for programs in (program, {"a": program, "b": program}):
    lowered = to_edge_transform_and_lower(programs, partitioner=[Partitioner()]).to_executorch()
    print(*(d.id for plan in lowered.executorch_program.execution_plan for d in plan.delegates))
"""


@pytest.mark.parametrize("imports", [IMPORTS, IMPORTS[::-1]], ids=["ours first", "theirs first"])
def test_either_import_order(imports):
    script = f"import sys; sys.path[:0] = {sys.path!r}\n" + "\n".join(imports) + LOWERING
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.stdout.split() == ["CoreMLBackend"] * 3, done.stderr
