"""A pytest plugin that takes coremltools' PyTorch tests as a source of programs for `compile`.

Each model that a test would convert is exported, compiled in fp32 and held to PyTorch. It counts if
`torch.export` takes it and coremltools converts that. `scripts/apple-torch-tests` starts it.
"""

import collections
import gc
import importlib
import random
import tempfile
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil.frontend.torch.utils import TorchFrontend
from opinfo import require_close
from torch.utils import _pytree as pytree

import aneroid

helpers = importlib.import_module("coremltools.converters.mil.frontend.torch.test.testing_utils")
DRAWS = ("aten.rand", "aten.multinomial", "aten.empty", "aten.new_empty")
verdicts = collections.Counter()
complaints = []


def pytest_addoption(parser):
    parser.addoption("--per-test", type=int, default=4, help="a seeded sample of each test's cases")
    parser.addoption("--seed", type=int, default=0, help="which sample")


def pytest_configure():
    torch.set_num_threads(1)
    helpers.frontends[:] = [TorchFrontend.TORCHEXPORT]
    helpers.TorchBaseTest.run_compare_torch = staticmethod(take_program)


def pytest_collection_modifyitems(config, items):
    tests = collections.defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    size, seed = config.getoption("--per-test"), config.getoption("--seed")
    items[:] = [
        item
        for name, cases in tests.items()
        for item in random.Random(f"{seed} {name}").sample(cases, min(size, len(cases)))
    ]
    # Every conversion collects garbage, which would walk all the collected cases each time.
    gc.freeze()


def pytest_runtest_setup(item):
    seed = random.Random(item.nodeid).getrandbits(32)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


class ProgramTaken(BaseException):
    """Ends a test, whose other checks are about coremltools' own result."""


def take_program(given, model, *_, input_as_shape=True, **options):
    if input_as_shape:
        given = helpers.generate_input_data(
            given, options.get("rand_range", (-1.0, 1.0)), options.get("input_dtype", np.float32)
        )
    inputs = tuple(given) if isinstance(given, list | tuple) else (given,)
    raise ProgramTaken(model, inputs, options.get("torch_export_dynamic_shapes"))


def copies(inputs):
    return pytree.tree_map_only(torch.Tensor, torch.clone, inputs)


def verdict_on(model, inputs, sizes):
    try:
        program = torch.export.export(model.eval(), copies(inputs), dynamic_shapes=sizes)
        ct.convert(
            program.run_decompositions({}),
            convert_to="milinternal",
            minimum_deployment_target=ct.target.iOS18,
            compute_precision=ct.precision.FLOAT32,
            pass_pipeline=ct.PassPipeline.EMPTY,
        )
    except Exception:
        return "left out", ""
    with tempfile.TemporaryDirectory() as folder:
        # Sizes that vary need not have the upper bound that ExecuTorch wants.
        is_package = bool(program.range_constraints)
        path = Path(folder, "m.mlpackage" if is_package else "m.pte")
        try:
            aneroid.compile(program, None, path, precision="fp32", run=False)
            given = aneroid.run(path, tuple(pytree.tree_leaves(inputs)), threads=1)
        except aneroid.Error as error:
            return "refused", str(error)
    return compared(program, inputs, given, is_package=is_package)


def compared(program, inputs, given, *, is_package):
    results = pytree.tree_leaves(program.module()(*copies(inputs)))
    expected = [torch.as_tensor(result) for result in results if result is not None]
    if is_package:
        expected = [torch.atleast_1d(result) for result in expected]
    is_random = any(word in str(node.target) for node in program.graph.nodes for word in DRAWS)
    try:
        if is_random:
            assert [y.shape for y in given] == [y.shape for y in expected], "the shapes differ"
        else:
            require_close(given, expected)
    except AssertionError as error:
        return "wrong", str(error)
    return ("random or uninitialised, of the right shape" if is_random else "right"), ""


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    try:
        yield
    except ProgramTaken as taken:
        with torch.no_grad():
            verdict, reason = verdict_on(*taken.args)
        verdicts[verdict] += 1
        if reason:
            complaints.append(f"{verdict} {pyfuncitem.name}: {' '.join(reason.split())[:300]}")
    except Exception:
        verdicts["left out"] += 1
    return True


def pytest_sessionfinish(session):
    is_good = verdicts["right"] > 0 and verdicts["wrong"] == 0
    session.exitstatus = pytest.ExitCode.OK if is_good else pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("Aneroid")
    for line in [*complaints, *(f"{count:7} {verdict}" for verdict, count in verdicts.items())]:
        terminalreporter.write_line(line)
