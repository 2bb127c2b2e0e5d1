"""coremltools' own interface, predicting with Aneroid."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb  # noqa: N813
from coremltools.converters.mil.mil import get_new_symbol, types
from exporting import ROOT, exported
from PIL import Image
from torch import nn

import aneroid.coremltools

IOS18 = ct.target.iOS18


@pytest.fixture(autouse=True)
def enabled():
    aneroid.coremltools.enable(threads=2)
    yield
    aneroid.coremltools.disable()


def converted(body, *specs, precision=ct.precision.FLOAT32, **options):
    specs = [mb.TensorSpec(spec) if isinstance(spec, tuple) else spec for spec in specs]
    program = mb.program(input_specs=specs, opset_version=IOS18)(body)
    return ct.convert(
        program, minimum_deployment_target=IOS18, compute_precision=precision, **options
    )


def doubler(rows=1, **options):
    return converted(lambda x: mb.mul(x=x, y=2.0, name="y"), (rows, 3), **options)


def test_fp16_comes_back_as_fp32_and_batches_as_lists():
    model = doubler(precision=ct.precision.FLOAT16)
    results = model.predict([{"x": np.array([[1, 2, 2049]])}, {"x": np.zeros((1, 3))}])
    assert [result["y"].tolist() for result in results] == [[[2, 4, 4096]], [[0, 0, 0]]]
    assert results[0]["y"].dtype == np.float32


def test_fp32_numerics_leave_out_the_rounding():
    aneroid.coremltools.enable(numerics="fp32")
    model = doubler(precision=ct.precision.FLOAT16)
    assert model.predict({"x": np.full((1, 3), 2049.0)})["y"][0, 0] == 4098


def test_a_flexible_shape_is_held_to_its_range():
    model = doubler(get_new_symbol(), inputs=[ct.TensorType("x", (ct.RangeDim(1, 4), 3))])
    assert model.predict({"x": np.ones((4, 3))})["y"].shape == (4, 3)
    with pytest.raises(RuntimeError, match=r"`x` has the shape \[5, 3\]"):
        model.predict({"x": np.ones((5, 3))})


def test_enumerated_shapes_are_the_only_ones():
    model = doubler(
        get_new_symbol(), inputs=[ct.TensorType("x", ct.EnumeratedShapes([(1, 3), (3, 3)]))]
    )
    assert model.predict({"x": np.ones((3, 3))})["y"].sum() == 18
    with pytest.raises(RuntimeError, match="`x`"):
        model.predict({"x": np.ones((2, 3))})


@pytest.mark.parametrize("labels", [["cat", "dog", "eel"], [4, 5, 6]])
def test_a_classifier_gives_a_label_and_a_dictionary(labels):
    model = doubler(classifier_config=ct.ClassifierConfig(labels))
    result = model.predict({"x": np.array([[0.125, 0.25, 0.0]])})
    assert result["classLabel"] == labels[1]
    assert result["classLabel_probs"] == dict(zip(labels, [0.25, 0.5, 0.0], strict=True))


@pytest.mark.parametrize(("layout", "channels"), [("RGB", [10, 20, 30]), ("BGR", [30, 20, 10])])
def test_an_image_arrives_in_the_declared_order(layout, channels):
    image = ct.ImageType("x", (1, 3, 2, 4), color_layout=ct.colorlayout[layout])
    model = converted(lambda x: mb.relu(x=x, name="y"), (1, 3, 2, 4), inputs=[image])
    result = model.predict({"x": Image.new("RGB", (4, 2), (10, 20, 30))})
    assert result["y"][0, :, 1, 3].tolist() == channels
    with pytest.raises(RuntimeError, match="`x` is an image"):
        model.predict({"x": Image.new("RGB", (2, 4))})


def test_an_output_can_be_an_image():
    x = torch.arange(6.0).reshape(1, 3, 1, 2)
    program = exported(nn.ReLU(), [x]).run_decompositions({})
    model = ct.convert(program, outputs=[ct.ImageType("y")], minimum_deployment_target=IOS18)
    result = model.predict({"input": x.numpy()})
    assert result["y"].getpixel((1, 0))[:3] == (1, 3, 5)


def test_states_are_separate_and_can_be_read_and_written():
    def accumulate(x, total):
        value = mb.add(x=mb.read_state(input=total), y=x)
        return mb.relu(x=mb.coreml_update_state(state=total, value=value), name="y")

    model = converted(
        accumulate, mb.TensorSpec((2,), types.fp16), mb.StateTensorSpec((2,), types.fp16)
    )
    first, second = model.make_state(), model.make_state()
    second.write_state("total", np.array([10, 20], np.float32))
    inputs = {"x": np.array([1.0, 2.0])}
    results = [model.predict(inputs, state)["y"].tolist() for state in (first, second, first)]
    assert results == [[1, 2], [11, 22], [2, 4]]
    assert first.read_state("total").tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="make_state"):
        model.predict(inputs)


def test_a_function_is_chosen_by_name(tmp_path):
    descriptor = ct.utils.MultiFunctionDescriptor()
    negater = converted(lambda x: mb.mul(x=x, y=-1.0, name="y"), (1, 3))
    for name, model in {"double": doubler(), "negate": negater}.items():
        model.save(str(tmp_path / f"{name}.mlpackage"))
        descriptor.add_function(str(tmp_path / f"{name}.mlpackage"), "main", name)
    descriptor.default_function_name = "double"
    path = str(tmp_path / "both.mlpackage")
    ct.utils.save_multifunction(descriptor, path)
    inputs = {"x": np.ones((1, 3))}
    assert ct.models.MLModel(path).predict(inputs)["y"][0, 0] == 2
    assert ct.models.MLModel(path, function_name="negate").predict(inputs)["y"][0, 0] == -1


def test_a_pipeline_feeds_one_program_to_the_next():
    second = converted(lambda y: mb.add(x=y, y=1.0, name="z"), (1, 3))
    pipeline = ct.utils.make_pipeline(doubler(), second)
    assert pipeline.predict({"x": np.ones((1, 3))})["z"].tolist() == [[3, 3, 3]]


def test_loops_and_branches():
    def halve_until_small(x):
        def body(value):
            large = mb.greater(x=mb.reduce_sum(x=value), y=10.0)
            return mb.cond(
                pred=large,
                _true_fn=lambda: mb.mul(x=value, y=0.5),
                _false_fn=lambda: mb.sub(x=value, y=3.0),
            )

        def is_positive(value):
            return mb.greater(x=mb.reduce_sum(x=value), y=0.0)

        return mb.while_loop(_cond=is_positive, _body=body, loop_vars=(x,))

    (result,) = converted(halve_until_small, (1,)).predict({"x": np.array([28.0])}).values()
    assert result.tolist() == [-2]


class Mixed(nn.Module):
    """Convolutions and attention, so that values change their layout on the way."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            *(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU6(), nn.Conv2d(32, 32, 3, 1, 1), nn.SiLU()),
            *(nn.Conv2d(32, 32, 3, 1, 1, groups=32), nn.MaxPool2d(2), nn.Conv2d(32, 24, 1)),
            nn.ConvTranspose2d(24, 24, 2, 2),
        )
        self.norm, self.qkv = nn.LayerNorm(24), nn.Linear(24, 72)

    def forward(self, x):
        tokens = self.image(x).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(self.norm(tokens)).unflatten(2, (9, 8)).transpose(1, 2).chunk(3, 1)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return nn.functional.gelu(tokens + mixed.transpose(1, 2).flatten(2))


@pytest.mark.parametrize(("precision", "tolerance"), [("FLOAT32", 1e-5), ("FLOAT16", 5e-3)])
def test_a_converted_model_matches_pytorch_from_several_threads(precision, tolerance):
    torch.manual_seed(0)
    module, inputs = Mixed(), torch.randn(4, 2, 3, 24, 32)
    model = ct.convert(
        exported(module, [inputs[0]]).run_decompositions({}),
        minimum_deployment_target=IOS18,
        compute_precision=ct.precision[precision],
    )
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda x: model.predict({"x": x.numpy()}), inputs)
    for x, result in zip(inputs, results, strict=True):
        expected = module(x).detach().numpy()
        (actual,) = result.values()
        assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def test_apples_tests_notice_a_broken_op():
    tests = "converters/mil/mil/ops/tests/iOS14/test_elementwise_unary.py"
    chosen = "backend_smoke and fp32 and iOS18 and (sin] or tan]) and not asin and not atan"
    command = [ROOT / "scripts/apple-op-tests", tests, "-k", chosen, "--break-op", "sin=cos"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert " 1 cases predicted and passed" in done.stdout, done.stdout + done.stderr
    assert " 1 cases predicted and failed" in done.stdout
