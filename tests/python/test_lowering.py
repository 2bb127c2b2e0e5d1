"""Each lowering against PyTorch: a seeded share of its OpInfo samples, and special values."""

import math

import opinfo
import pytest
import torch
from exporting import Function, exported
from judges import load_with_coremltools, run_with_executorch
from torch.nn import functional as F

import aneroid

SUPPORTED = {name.removeprefix("aten::") for name in aneroid.supported_ops()}
OPS = [op for op in opinfo.ops() if op.aten_name in SUPPORTED]
SPECIAL = torch.tensor([0.0, 1.0, -1.0, 0.5, -2.5, 1e-6, 30.0, -1e4, math.inf, -math.inf, math.nan])

UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac
    isfinite isinf isnan log log10 log1p log2 logit logical_not nan_to_num neg reciprocal relu
    median round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc
"""
ACTIVATIONS = """
    celu elu hardshrink hardsigmoid hardtanh leaky_relu logsigmoid relu6 selu softplus
"""
BINARY = """
    add atan2 copysign div eq fmax fmin fmod ge hypot le logaddexp logical_and logical_xor
    maximum minimum mul ne pow remainder sub xlogy floor_divide
"""
INTEGER = """
    add bitwise_and bitwise_or bitwise_xor floor_divide fmod maximum mul remainder sub
    true_divide
"""


def require_like_pytorch(folder, functions, inputs):
    """Compiles all of `functions` as one program, and runs that in ExecuTorch."""
    program = exported(lambda *given: [function(*given) for function in functions], inputs)
    path = aneroid.compile(program, None, folder / "m.pte", precision="fp32").path
    load_with_coremltools(path)
    for function, given in zip(functions, run_with_executorch(path, [inputs])[0], strict=True):
        expected = function(*inputs)
        torch.testing.assert_close(
            given,
            expected,
            rtol=1e-4,
            atol=1e-6,
            equal_nan=True,
            msg=lambda text, function=function: f"{function.__name__}: {text}",
        )


def test_opinfo_samples(tmp_path):
    verdicts = {}
    for op in OPS:
        for sample in opinfo.samples_of(op, 1):
            verdicts[opinfo.full_name(op), len(verdicts)] = opinfo.judge(op, sample, tmp_path)
    assert {key: why for key, (verdict, why) in verdicts.items() if verdict == "wrong"} == {}
    assert sum(verdict == "right" for verdict, _ in verdicts.values()) > 0.8 * len(verdicts)


def test_an_input_past_int32_stops_the_file(tmp_path):
    with pytest.raises(aneroid.Mismatch, match="differs in 1 of 2"):
        aneroid.compile(Function(torch.abs), (torch.tensor([-3, -(2**40)]),), tmp_path / "m.pte")


def test_special_values_of_one_tensor(tmp_path):
    functions = [getattr(torch, n) for n in UNARY.split()] + [
        getattr(F, n) for n in ACTIVATIONS.split()
    ]
    require_like_pytorch(tmp_path, functions, [SPECIAL])


def test_special_values_of_two_tensors(tmp_path):
    require_like_pytorch(
        tmp_path, [getattr(torch, n) for n in BINARY.split()], [SPECIAL, SPECIAL[:, None]]
    )


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64])
def test_integers_wrap_and_round_as_in_pytorch(tmp_path, dtype):
    values = torch.tensor([1, -1, 2, -7, 100, 127, -128, 30001]).to(dtype)
    require_like_pytorch(
        tmp_path, [getattr(torch, n) for n in INTEGER.split()], [values, values[:, None]]
    )


@pytest.mark.parametrize("first", [torch.bool, torch.uint8, torch.int64, torch.float32])
@pytest.mark.parametrize("second", [torch.bool, torch.int32, torch.float32])
def test_promotion(tmp_path, first, second):
    def mixed(a, b):
        return torch.where(a > 0.5, a, b) + a * 2.5

    def joined(a, b):
        return torch.cat([a, b.reshape(1)])

    inputs = [torch.tensor([0, 1, 3]).to(first), torch.tensor(2).to(second)]
    require_like_pytorch(
        tmp_path, [torch.add, torch.mul, torch.lt, torch.div, mixed, joined], inputs
    )


def test_a_shift_past_the_width_of_int32(tmp_path):
    values, counts = torch.tensor([99, -99, 2**30, -5, 7]), torch.tensor([2, 31, 30, 40, 63])
    require_like_pytorch(tmp_path, [torch.bitwise_right_shift], (values, counts))


def test_a_fixed_index_scatters_into_part_of_a_dynamic_axis(tmp_path):
    def function(x):
        return x.scatter_add(0, torch.tensor([[1, 0]]), x)

    sizes = (({1: torch.export.Dim("n", min=3, max=9)},),)
    program = exported(function, [torch.randn(2, 4)], dynamic_shapes=sizes)
    path, x = (
        aneroid.compile(program, None, tmp_path / "m.pte", precision="fp32").path,
        torch.randn(2, 7),
    )
    torch.testing.assert_close(torch.tensor(aneroid.run(path, (x,))[0]), function(x))
