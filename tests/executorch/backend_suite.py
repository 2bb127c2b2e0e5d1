"""A pytest plugin that runs ExecuTorch's operator tests through Aneroid's partitioner and delegate.

It takes the place of the suite's own runner, which passes whatever is not delegated and skips what
fails to export. Here each model is lowered in fp16 and compared at the suite's tolerance, and again
in fp32 at 1e-4, and delegated nodes are counted. scripts/executorch-op-tests runs it.
"""

import collections
import copy
import operator
import types
import zlib

import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.lowered_backend_module import get_lowered_backend_modules
from executorch.runtime import Runtime
from torch.utils import _pytree as pytree

import aneroid.executorch

TOLERANCES = {"float16": {"atol": 1e-1, "rtol": 4e-2}, "float32": {"atol": 1e-4, "rtol": 1e-4}}
LEAST_DELEGATED = 0.95
counts = collections.Counter()


def op_count(graph):
    plumbing = {operator.getitem, torch.ops.higher_order.executorch_call_delegate}
    return sum(node.op == "call_function" and node.target not in plumbing for node in graph.nodes)


def lower_and_run(program, precision, inputs):
    specs = [CompileSpec("model_compute_precision", precision.encode())]
    edge = to_edge_transform_and_lower(
        copy.deepcopy(program),
        partitioner=[aneroid.executorch.Partitioner(compile_specs=specs)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    module = edge.exported_program().graph_module
    counts["left"] += op_count(module.graph)
    partitions = get_lowered_backend_modules(module)
    counts["delegated"] += sum(op_count(part.original_module.graph) for part in partitions)
    buffer = edge.to_executorch().buffer  # The runtime only borrows it.
    method = Runtime.get().load_program(buffer).load_method("forward")
    return [torch.as_tensor(y).clone() for y in method.execute(pytree.tree_leaves(inputs))]


class Runner:
    """What the suite's tests are given."""

    _flow = types.SimpleNamespace(quantize=False)  # All that the tests ask of their flow.

    def lower_and_run_model(
        self, model, inputs, generate_random_test_inputs=True, dynamic_shapes=None
    ):
        del generate_random_test_inputs  # The test's own inputs are valid, and random already.
        model = copy.deepcopy(model).eval()  # As the suite's own tester does.
        try:
            with torch.no_grad():
                expected = pytree.tree_leaves(model(*copy.deepcopy(inputs)))
        except RuntimeError:
            counts["invalid"] += 1
            return
        # ExecuTorch cannot store the named tuples that some ops return.
        model.register_forward_hook(lambda _module, _inputs, y: tuple(pytree.tree_leaves(y)))
        program = torch.export.export(model, copy.deepcopy(inputs), dynamic_shapes=dynamic_shapes)
        for precision, tolerance in TOLERANCES.items():
            outputs = lower_and_run(program, precision, copy.deepcopy(inputs))[-len(expected) :]
            torch.testing.assert_close(
                outputs,
                expected,
                equal_nan=True,
                msg=lambda text, precision=precision: f"{precision}: {text}",
                **tolerance,
            )
        counts["models"] += 1


@pytest.fixture
def test_runner(request):
    aneroid.executorch.enable()
    torch.manual_seed(zlib.crc32(request.node.name.encode()))
    return Runner()


def delegated_share():
    return counts["delegated"] / max(counts["delegated"] + counts["left"], 1)


def pytest_sessionfinish(session):
    if delegated_share() < LEAST_DELEGATED:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(
        f"{counts['models']} models agree; {delegated_share():.1%} of nodes delegated; "
        f"{counts['invalid']} models do not run in PyTorch itself"
    )
