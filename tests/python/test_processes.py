"""Signals, forks, threads, pickling, and files that change while they are in use."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from exporting import COMMAND, DEMO, write_mil

import aneroid

SESSION = """
import os, sys, threading, time, numpy as np, aneroid
session, x = aneroid.Session("m.pte", threads=2), np.ones((64, 512), "f4")
def keep_running():
    while True: session(x)
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(aneroid.__file__).absolute().parents[1])}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shapes = ({0: torch.export.Dim("n", max=600)},)
    for name in ("m.pte", "new.pte", "m.mlpackage"):
        layers = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU())
        aneroid.compile(layers, torch.ones(64, 512), folder / name, dynamic_shapes=shapes)
    return folder


@pytest.fixture(autouse=True)
def folder(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.pte").write_bytes((models / "m.pte").read_bytes())
    return tmp_path


def python(code):
    words = [sys.executable, "-c", code]
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=60, env=ENVIRONMENT, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_session_notices_that_its_file_was_rewritten(models):
    session, x = aneroid.Session("m.pte"), np.ones((4, 512), "f4")
    before = session(x)[0]
    Path("m.pte").chmod(0o600)
    np.testing.assert_array_equal(session(x)[0], before)
    Path("m.pte").write_bytes((models / "new.pte").read_bytes())
    with pytest.raises(aneroid.Error, match=r"m\.pte: it was rewritten"):
        session(x)


def test_a_session_outlives_a_file_that_is_replaced(models):
    session, x = aneroid.Session("m.pte"), np.ones((4, 512), "f4")
    aneroid.fix(models / "new.pte", "m.pte")
    np.testing.assert_array_equal(session(x)[0], aneroid.run(models / "m.pte", x)[0])


def test_a_file_that_is_cut_short_during_a_call_is_an_error():
    code = """
whole = open("m.pte", "rb").read()
for delay in range(30):
    open("m.pte", "wb").write(whole)
    session = aneroid.Session("m.pte")
    cutter = threading.Timer(delay / 20000, os.truncate, ("m.pte", 0))
    cutter.start()
    try: keep_running()
    except aneroid.Error as error: print("rewritten" in str(error))
    cutter.join()
"""
    assert python(SESSION + code).split() == ["True"] * 30


def test_a_child_may_use_a_session_that_was_running_at_the_fork():
    code = """
import warnings; warnings.simplefilter("ignore")
wanted = session(x)[0]
threading.Thread(target=keep_running, daemon=True).start()
time.sleep(0.05)
if os.fork() == 0:
    import signal; signal.alarm(20)
    print(np.array_equal(session(x)[0], wanted))
else:
    print(os.wait()[1])
"""
    assert python(SESSION + code).split() == ["True", "0"]


def write_long_model():
    names = [f"x{i}" for i in range(1500)]
    write_mil("long.mil", names, {f"y{name}": f"softplus(x = {name})" for name in names})


FIX = "import aneroid; aneroid.fix('long.mil', 'out.mlpackage')"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "words", [(COMMAND, "fix", "long.mil", "-o", "out.mlpackage"), (sys.executable, "-c", FIX)]
)
def test_a_signal_leaves_nothing(folder, words, number):
    write_long_model()
    with subprocess.Popen(
        words,
        stderr=subprocess.DEVNULL,
        env=ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(folder.glob(".aneroid*")):
            time.sleep(0.001)
        process.send_signal(number)
    assert process.returncode == -number
    assert sorted(path.name for path in folder.iterdir()) == ["long.mil", "m.pte"]


def test_python_may_exit_while_a_daemon_thread_works(folder):
    write_long_model()
    python(f"""{SESSION}
import glob
threading.Thread(target=keep_running, daemon=True).start()
threading.Thread(target=aneroid.fix, args=("long.mil", "out.mlpackage"), daemon=True).start()
while not glob.glob(".aneroid*"): time.sleep(0.001)
""")
    assert sorted(path.name for path in folder.iterdir()) == ["long.mil", "m.pte"]


def test_memory_does_not_grow_with_the_sizes_seen():
    def peak(lengths):
        # A child starts with the peak of its parent, which here is large.
        code = f"""{SESSION}
import resource
if os.fork(): sys.exit(os.wait()[1])
for n in {lengths}: session(np.ones((n, 512), "f4"))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
        return int(python(code))

    assert peak("range(2, 601)") < 2 * peak("[600]")


def test_reports_and_mismatches_can_leave_a_process():
    comparison = aneroid.compare(DEMO, ["a16", "m4"])
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(comparison))))
    assert (str(copy), copy.html()) == (str(comparison), comparison.html())
    assert copy.reports[1].findings == comparison.reports[1].findings
    assert not copy
    with pytest.raises(aneroid.Mismatch) as raised:
        aneroid.compile(torch.nn.Linear(8, 8), torch.randn(2, 8), "never.pte", tolerance=0)
    mismatch = pickle.loads(pickle.dumps(raised.value))
    assert (str(mismatch), mismatch.report.data) == (str(raised.value), raised.value.report.data)
