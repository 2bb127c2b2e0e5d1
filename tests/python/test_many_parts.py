"""Models with enough values, functions or states to take the paths that keep tasks linear."""

import numpy as np
import pytest
from exporting import command, command_json

import aneroid

ROW = "tensor<fp32, [1, 8]>"
NARROW = "tensor<fp16, [1, 3]>"


def op(name, call, result):
    return f'{result} {name} = {call}[name = string("{name}")];\n'


def write_mil(path, functions):
    """`functions` gives the inputs, the ops and the output of each, by name."""
    text = "".join(
        f"func {name}<ios18>({', '.join(inputs)}) {{\n{''.join(ops)}}} -> ({output});\n"
        for name, (inputs, ops, output) in functions.items()
    )
    path.write_text(f"program(1.3)\n{{\n{text}}}\n")
    return path


def write_walk(path, steps):
    """Adds each row of `steps` in turn."""
    ops = [
        op(f"v{i + 1}", f"add(x = v{i}, y = tensor<fp32, [8]>({step.tolist()}))", ROW)
        for i, step in enumerate(steps)
    ]
    return write_mil(path, {"main": ([f"{ROW} v0"], ops, f"v{len(steps)}")})


@pytest.mark.parametrize("wrong", [0, 77, 150, 299])
def test_the_first_wrong_op_is_found_among_values_that_only_nearly_agree(tmp_path, wrong):
    steps = np.random.default_rng(wrong).normal(size=(300, 8))
    reference = write_walk(tmp_path / "reference.mil", steps)
    steps *= 1.004
    steps[wrong, 3] += 20
    model = write_walk(tmp_path / "model.mil", steps)
    cause = command_json("verify", model, "--against", reference, exits=1)["cause"]
    assert cause["reference"]["name"] == cause["model"]["name"] == f"v{wrong + 1}"


def accumulators(count):
    """A function whose state i grows by (i + 1) * x, and that returns the softplus of their sum."""
    ops = [op("t0", "mul(x = x, y = fp16(0.0))", NARROW)]
    for i in range(count):
        ops += [
            op(f"d{i}", f"mul(x = x, y = fp16({i + 1}.0))", NARROW),
            op(f"old{i}", f"read_state(input = s{i})", NARROW),
            op(f"new{i}", f"add(x = old{i}, y = d{i})", NARROW),
            f'write_state(data = new{i}, input = s{i})[name = string("write{i}")];\n',
            op(f"t{i + 1}", f"add(x = t{i}, y = new{i})", NARROW),
        ]
    inputs = [f"{NARROW} x", *(f"state<{NARROW}> s{i}" for i in range(count))]
    return inputs, [*ops, op("y", f"softplus(x = t{count})", NARROW)], "y"


def test_each_function_is_repaired_and_each_state_gets_its_own_ports(tmp_path):
    counts = {"main": 1, "second": 2, "third": 5}
    model = write_mil(tmp_path / "model.mil", {f: accumulators(n) for f, n in counts.items()})
    fixed = tmp_path / "fixed.mlpackage"
    command("fix", model, "-o", fixed, "--allow", "interface")
    assert "softplus(" not in command("inspect", fixed, "--format", "mil").stdout

    x = np.array([[0.25, -0.5, 1]], np.float16)
    for name, count in counts.items():
        old = [np.full_like(x, -i) for i in range(count)]
        arrays = {"x": x} | {f"s{i}_in": state for i, state in enumerate(old)}
        y, *new = aneroid.run(fixed, arrays, method=name)
        expected = [state + (i + 1) * x for i, state in enumerate(old)]
        np.testing.assert_array_equal(new, expected)
        np.testing.assert_allclose(y, np.logaddexp(0, sum(expected)), atol=0.01)
