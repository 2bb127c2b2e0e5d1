"""`reduce`, with commands that stand in for a device that fails."""

import signal
import subprocess
import time

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb  # noqa: N813
from coremltools.converters.mil.mil import types
from exporting import COMMAND, Function, command, convert, export_package, export_pte
from judges import load_with_coremltools

import aneroid


def fails_on(op):
    return ["sh", "-c", f'! {COMMAND} inspect "$0" --format mil | grep -q "= {op}("', "{}"]


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    def function(x):
        for i in range(1000):
            x = x.erf() if i == 777 else (x.sin() + x)
        return x.cos()

    path = tmp_path_factory.mktemp("long") / "Long.mlpackage"
    return aneroid.compile(Function(function), (torch.zeros(4),), path, precision="fp32").path


def test_2000_ops_come_down_to_the_bad_one(tmp_path, long_model):
    small = tmp_path / "Small.mlpackage"
    report = aneroid.reduce(long_model, small, fails_on("erf")).data
    assert report["ops_before"] >= 2000
    assert report["ops_after"] <= 5
    assert report["tries"] < 100
    assert "erf" in aneroid.inspect(small).op_counts
    load_with_coremltools(small)


@pytest.mark.parametrize(("export", "suffix"), [(export_pte, "pte"), (export_package, "mlpackage")])
def test_private_weights_are_replaced(tmp_path, export, suffix):
    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(16, 16), torch.nn.ReLU())
    secret = model[1].weight.detach().half().numpy().tobytes()
    path = export(tmp_path / f"m.{suffix}", model, [torch.randn(2, 16)])
    for random_weights in (False, True):
        small = tmp_path / f"small.{suffix}"
        aneroid.reduce(path, small, fails_on("linear"), random_weights=random_weights)
        files = [small] if small.is_file() else [f for f in small.rglob("*") if f.is_file()]
        assert any(secret in file.read_bytes() for file in files) != random_weights
        assert aneroid.run(small, np.ones((2, 16), np.float16))[0].shape == (2, 16)


def test_real_weights_are_not_written_when_random_ones_were_asked_for(tmp_path):
    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(16, 16))
    torch.nn.init.constant_(model[1].weight, np.frombuffer(b"ZZ", np.float16).item())
    path = aneroid.compile(model, torch.randn(2, 16), tmp_path / "m.pte", run=False).path
    needs_them = ["sh", "-c", '! grep -q ZZZZZZZZ "$0"', "{}"]
    with pytest.raises(aneroid.Error, match="nothing was written"):
        aneroid.reduce(path, tmp_path / "small.pte", needs_them, random_weights=True)
    assert list(tmp_path.iterdir()) == [path]


def test_tables_of_integers_and_sparse_weights_are_replaced(tmp_path):
    table = np.arange(1000, 1064, dtype=np.int32)
    mask = (np.arange(64) < 32).astype(types.np_uint1_dtype).reshape(8, 8)

    @mb.program([mb.TensorSpec((8, 8), types.int32)], opset_version=ct.target.iOS18)
    def program(x):
        weight = mb.constexpr_sparse_to_dense(nonzero_data=np.ones(32, np.float16), mask=mask)
        return mb.gather(x=table, indices=x), mb.mul(x=mb.cast(x=x, dtype="fp16"), y=weight)

    path = convert(tmp_path / "m.mlpackage", program, pass_pipeline=ct.PassPipeline.EMPTY)
    both = ["sh", "-c", f"{fails_on('gather')[2]} || {fails_on('mul')[2]}", "{}"]
    small = tmp_path / "small.mlpackage"
    aneroid.reduce(path, small, both, random_weights=True)
    ports = aneroid.inspect(small).data["functions"][0]["inputs"]
    looked_up, weight = aneroid.run(small, tuple(np.ones((8, 8), np.int32) for _ in ports))
    assert looked_up[0, 0] != table[1]
    assert np.count_nonzero(weight) == 32
    assert np.count_nonzero(weight[4:]) > 0


def test_a_hang_is_a_failure_like_any_other(tmp_path):
    path = export_package(tmp_path / "m.mlpackage", lambda x: x.sin().erf(), [torch.randn(4)])
    hangs = ["sh", "-c", fails_on("erf")[2] + " || sleep 60", "{}"]
    report = aneroid.reduce(path, tmp_path / "small.mlpackage", hangs, timeout=1).data
    assert report["failure"] == "times out"
    assert "sin" not in aneroid.inspect(tmp_path / "small.mlpackage").op_counts


def test_an_interruption_keeps_the_best_so_far(tmp_path, long_model):
    small = tmp_path / "Small.mlpackage"
    stalls = ["sh", "-c", f"[ -e {small} ] && sleep 60; {fails_on('erf')[2]}", "{}"]
    with subprocess.Popen(
        [COMMAND, "reduce", long_model, "-o", small, "--", *stalls],
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        while not small.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0].startswith("Interrupted")
    assert "erf" in aneroid.inspect(small).op_counts
    assert [file.name for file in tmp_path.iterdir()] == [small.name]


@pytest.mark.parametrize(
    ("word", "cause"), [("true", "nothing to reduce"), ("no-such-tool", "cannot be run")]
)
def test_a_command_that_does_not_fail(tmp_path, long_model, word, cause):
    assert (
        cause
        in command("reduce", long_model, "-o", tmp_path / "S.mlpackage", "--", word, exits=2).stderr
    )
    assert not list(tmp_path.iterdir())
