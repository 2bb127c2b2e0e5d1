"""Methods of one module, in ExecuTorch's own runtime."""

import sys

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from exporting import export_pt2, exported
from judges import assert_agree
from torch import nn

import aneroid
import aneroid.executorch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Aneroid's delegate is for Linux")


class Memory(nn.Module):
    """Adds its input's rows to a cache; a vector only looks at the cache."""

    def __init__(self, start):
        super().__init__()
        self.register_buffer("cache", torch.full((1, 32), start))

    def forward(self, x):
        if x.dim() == 2:
            self.cache.add_(x.sum(0, keepdim=True))
        return self.cache * x[:1]


INPUTS = {"prefill": torch.rand(4, 32), "decode": torch.rand(1, 32), "peek": torch.rand(32)}


def converse(path, models):
    """Each method is loaded at its first call, as ExecuTorch's `Module` does it."""
    aneroid.executorch.enable()
    program = Runtime.get().load_program(str(path))
    for name in ("prefill", "peek", "decode", "decode", "peek", "prefill"):
        given = program.load_method(name).execute([INPUTS[name]])
        assert_agree(given, [models[name](INPUTS[name])])


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("start", [0.0, 2.0])
def test_each_method_sees_what_the_others_wrote(tmp_path, start, saved):
    model = Memory(start)
    sources = {
        name: export_pt2(tmp_path / f"{name}.pt2", model, [x]) if saved else model
        for name, x in INPUTS.items()
    }
    report = aneroid.compile(sources, INPUTS, tmp_path / "m.pte")
    assert "share_memory_arenas" in str(report)
    assert [f.severity for f in report.findings if f.rule == "unshared-state"] == ["note"]
    converse(report.path, dict.fromkeys(INPUTS, Memory(start)))


def test_separate_modules_keep_separate_buffers(tmp_path):
    report = aneroid.compile({name: Memory(1.0) for name in INPUTS}, INPUTS, tmp_path / "m.pte")
    converse(report.path, {name: Memory(1.0) for name in INPUTS})


def test_the_partitioner_refuses_to_split_a_buffer_into_states():
    model = Memory(0.0)
    programs = {name: exported(model, [INPUTS[name]]) for name in ("prefill", "decode")}
    with pytest.raises(aneroid.Error, match="decode and prefill use the buffer `cache`"):
        to_edge_transform_and_lower(programs, partitioner=[aneroid.executorch.Partitioner()])


def test_archives_that_disagree_on_a_buffer_are_refused(tmp_path):
    sources = {
        name: export_pt2(tmp_path / f"{name}.pt2", Memory(start), [INPUTS[name]])
        for name, start in (("prefill", 0.0), ("decode", 1.0))
    }
    with pytest.raises(aneroid.Error, match="`cache` starts with other values"):
        aneroid.compile(sources, None, tmp_path / "m.pte")
