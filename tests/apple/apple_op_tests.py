"""A pytest plugin that runs coremltools' own op tests, unchanged, against Aneroid.

Off a Mac those tests skip their comparisons and pass. This turns the comparisons on, counts the
cases that really predicted, and fails the run if none did. `scripts/apple-op-tests` starts it.
"""

import collections
import gc
import importlib
import json
import random
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import aneroid.coremltools

KNOWN_FAILURES = json.loads(Path(__file__).with_name("known_failures.json").read_text())

predictions = collections.Counter()
outcomes = collections.Counter()
skip_reasons = collections.Counter()
known_seen = collections.Counter()


def pytest_addoption(parser):
    parser.addoption("--per-test", type=int, default=0, help="a seeded sample of each test's cases")
    parser.addoption("--seed", type=int, default=0, help="which sample")
    parser.addoption(
        "--break-op", metavar="OP=OTHER", help="compute OTHER wherever OP is asked for"
    )


def swap_op(path, old, new):
    """A copy of the package at `path` in which every `old` op is a `new` one."""
    import coremltools

    copy = shutil.copytree(path, Path(tempfile.mkdtemp()) / "broken.mlpackage")
    spec = coremltools.utils.load_spec(path)
    for function in spec.mlProgram.functions.values():
        for block in function.block_specializations.values():
            for op in block.operations:
                op.type = new if op.type == old else op.type
    next(copy.rglob("*.mlmodel")).write_bytes(spec.SerializeToString())
    return str(copy)


def pytest_configure(config):
    aneroid.coremltools.enable(threads=1)
    model = importlib.import_module("coremltools.models.model")
    broken = config.getoption("--break-op")

    class CountingProxy(model._MLModelProxy):
        def __init__(self, path, *rest):
            super().__init__(swap_op(path, *broken.split("=")) if broken else path, *rest)

        def predict(self, *arguments):
            predictions["in this case"] += 1
            return super().predict(*arguments)

    model._MLModelProxy = CountingProxy
    importlib.import_module("coremltools.converters.mil.testing_utils")._IS_MACOS = True
    importlib.import_module("coremltools.models.utils")._macos_version = model._macos_version


def case_name(item):
    return item.nodeid.rpartition("ops/tests/")[2]


def pytest_collection_modifyitems(config, items):
    tests = collections.defaultdict(list)
    for item in items:
        tests[case_name(item).partition("[")[0]].append(item)
    outcomes["collected"] = len(items)
    if size := config.getoption("--per-test"):
        seed = config.getoption("--seed")
        items[:] = [
            item
            for name, cases in tests.items()
            for item in random.Random(f"{seed} {name}").sample(cases, min(size, len(cases)))
        ]


def pytest_collection_finish():
    # Every conversion collects garbage, which would walk all the collected cases each time.
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    predictions["in this case"] = 0
    # The tests draw from the global generators, so a case would depend on those before it.
    seed = random.Random(case_name(item)).getrandbits(32)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    importlib.import_module("torch").manual_seed(seed)


def known_reason(item, message):
    """Why this case fails, if it is known to, and with that error or that small a difference."""
    found = re.search(r"Max absolute difference among violations: (\S+)", message)
    for known in KNOWN_FAILURES:
        if "error" in known:
            is_alike = known["error"] in message
        else:
            is_alike = found and float(found[1]) <= known["within"]
        if is_alike and re.search(known["case"], case_name(item)):
            return known["reason"]
    return None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "teardown" or (call.when == "setup" and report.passed):
        return report
    predicted = predictions["in this case"] > 0
    predictions["in all"] += predictions["in this case"]
    if hasattr(report, "wasxfail"):
        outcomes["marked by Apple as expected to fail"] += 1
    elif report.skipped:
        skip_reasons[report.longrepr[2].removeprefix("Skipped: ")] += 1
    elif report.passed:
        outcomes["predicted and passed" if predicted else "passed without predicting"] += 1
    else:
        outcomes["predicted and failed" if predicted else "failed without predicting"] += 1
        if reason := known_reason(item, str(call.excinfo.value)):
            known_seen[reason] += 1
            report.outcome, report.wasxfail = "skipped", reason
    return report


def pytest_sessionfinish(session):
    if predictions["in all"] == 0:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("Aneroid")
    lines = [
        (predictions["in all"], "predictions"),
        *((count, f"cases {outcome}") for outcome, count in outcomes.items()),
        *((count, f"of the failures: {reason}") for reason, count in known_seen.items()),
        *((count, f"skipped: {reason}") for reason, count in skip_reasons.most_common()),
    ]
    for count, text in lines:
        terminalreporter.write_line(f"{count:7} {text}")
