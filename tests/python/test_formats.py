"""Every form of model, as the real exporters write it and as people hand it over."""

import shutil
import subprocess
import time

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb  # noqa: N813
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from exporting import (
    COMMAND,
    DEMO,
    command,
    command_json,
    convert,
    export_package,
    exported,
    partitioner,
)
from judges import assert_agree
from round_trip import require_round_trip
from torch import nn

import aneroid

X = np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 16)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 16), nn.Softplus())


@pytest.fixture(scope="module")
def package(tmp_path_factory, network):
    path = tmp_path_factory.mktemp("clean") / "Model.mlpackage"
    return export_package(path, network, [torch.tensor(X)])


def summary(path):
    report = aneroid.check(path)
    return [(finding.rule, finding.ops) for finding in report.findings], report.ms


def with_symlinks(copy):
    for number, file in enumerate([file for file in copy.rglob("*") if file.is_file()]):
        file.symlink_to(file.rename(copy.parent / f"blob{number}"))
    return copy


def with_litter(copy):
    for folder in (copy, copy / "Data"):
        (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    return copy


def read_only(copy):
    for path in (*copy.rglob("*"), copy):
        path.chmod(0o555)
    return copy


HANDINGS = {
    "trailing slash": lambda copy: f"{copy}/",
    "inner model": lambda copy: next(copy.rglob("model.mlmodel")),
    "zipped": lambda copy: shutil.make_archive(str(copy), "zip", copy.parent, copy.name),
    "symlinks": with_symlinks,
    "litter": with_litter,
    "accents": lambda copy: copy.rename(copy.with_name("mon modèle.mlpackage")),
    "read-only": read_only,
}


@pytest.mark.parametrize("handing", HANDINGS)
def test_a_package_as_people_hand_it_over(tmp_path, package, handing):
    given = HANDINGS[handing](shutil.copytree(package, tmp_path / package.name))
    assert summary(given) == summary(package)
    assert_agree(aneroid.run(given, X), aneroid.run(package, X), 0)


def test_mil_text_with_crlf(tmp_path, package):
    shutil.copytree(next(package.rglob("weights")), tmp_path / "weights")
    (tmp_path / "model.mil").write_text(aneroid.mil_text(package), newline="\r\n")
    assert_agree(aneroid.run(tmp_path / "model.mil", X), aneroid.run(package, X), 0)


def test_an_empty_weights_folder_that_git_dropped(tmp_path):
    path = export_package(tmp_path / "m.mlpackage", torch.tanh, [torch.tensor(X)])
    shutil.rmtree(next(path.rglob("weights")))
    assert_agree(aneroid.run(path, X), [np.tanh(X)])


@pytest.mark.parametrize("array", [X, X.astype(np.float64), np.asfortranarray(X), X.astype(">f4")])
def test_inputs_in_any_layout(tmp_path, package, array):
    np.save(tmp_path / "x.npy", array)
    command("run", package, "--inputs", tmp_path / "x.npy", "--outputs", tmp_path / "y.npz")
    assert_agree([np.load(tmp_path / "y.npz")["output_0"]], aneroid.run(package, X), 0)


def test_a_pointer_in_the_place_of_weights(tmp_path, package):
    copy = shutil.copytree(package, tmp_path / package.name)
    next(copy.rglob("weight.bin")).write_text(
        "version https://git-lfs.github.com/spec/v1\nsize 9\n"
    )
    assert summary(copy) == summary(package)
    with pytest.raises(aneroid.Error, match="git lfs pull"):
        aneroid.run(copy, X)


def test_a_neural_network_is_named(tmp_path):
    program = mb.program([mb.TensorSpec((2,))])(lambda x: mb.relu(x=x))
    ct.convert(program, convert_to="neuralnetwork").save(str(tmp_path / "old.mlmodel"))
    error = command("check", tmp_path / "old.mlmodel", exits=2).stderr
    assert "neuralNetwork" in error
    assert "mlprogram" in error


def stage(path, body, shape=(1, 4)):
    return ct.models.MLModel(
        str(convert(path, mb.program([mb.TensorSpec(shape)])(body))), skip_model_load=True
    )


def suppression(boxes):
    """The model that detectors end in."""
    spec = ct.proto.Model_pb2.Model(specificationVersion=3)
    for side, names in (("input", ("scores", "boxes")), ("output", ("confidence", "coordinates"))):
        for name, feature in zip(names, boxes.get_spec().description.output, strict=True):
            getattr(spec.description, side).add(name=name, type=feature.type)
    spec.nonMaximumSuppression.iouThreshold = 0.5
    spec.nonMaximumSuppression.confidenceInputFeatureName = "scores"
    spec.nonMaximumSuppression.coordinatesInputFeatureName = "boxes"
    return ct.models.MLModel(spec, skip_model_load=True)


def test_pipelines(tmp_path):
    first = stage(
        tmp_path / "a.mlpackage", lambda x: mb.linear(x=x, weight=X.reshape(8, 4), name="h")
    )
    second = stage(
        tmp_path / "b.mlpackage",
        lambda h: (mb.softplus(x=h, name="scores"), mb.tanh(x=h, name="boxes")),
        (1, 8),
    )
    for name, stages in (
        ("plain", [first, second]),
        ("detector", [first, second, suppression(second)]),
    ):
        path = tmp_path / f"{name}.mlpackage"
        ct.utils.make_pipeline(*stages).save(str(path))
        assert len(aneroid.check(path).programs) == 2
        assert require_round_trip(path, tmp_path) == 1
    hidden = X[:1, :4] @ X.reshape(8, 4).T
    assert_agree(aneroid.run(tmp_path / "plain.mlpackage", X[:1, :4])[-1:], [np.tanh(hidden)])
    with pytest.raises(aneroid.Error, match="nonMaximumSuppression"):
        aneroid.run(tmp_path / "detector.mlpackage", X[:1, :4])


def loop(x):
    count, y = mb.while_loop(
        _cond=lambda i, _: mb.less(x=i, y=3),
        _body=lambda i, v: (mb.add(x=i, y=1), mb.tanh(x=v)),
        loop_vars=(0, x),
    )
    return mb.cond(
        pred=mb.equal(x=count, y=3), _true_fn=lambda: mb.abs(x=y), _false_fn=lambda: mb.sin(x=y)
    )


CONVERSIONS = {
    "control flow": (loop, (2, 16), {}),
    "ios15": (lambda x: mb.relu(x=x), (2, 16), {"minimum_deployment_target": ct.target.iOS15}),
    "image": (lambda x: mb.relu(x=x), (1, 3, 4, 4), {"inputs": [ct.ImageType("x", (1, 3, 4, 4))]}),
    "classifier": (
        lambda x: mb.softmax(x=x),
        (1, 2),
        {"classifier_config": ct.ClassifierConfig(["a", "b"])},
    ),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_package_is_written_back_whole(tmp_path, name):
    body, shape, options = CONVERSIONS[name]
    path = convert(tmp_path / "m.mlpackage", mb.program([mb.TensorSpec(shape)])(body), **options)
    assert require_round_trip(path, tmp_path) == 1


def test_other_backends_and_constant_methods_pass_through(tmp_path, network):
    programs = {name: exported(network, [torch.tensor(X)]) for name in ("forward", "other")}
    partitioners = {"forward": [partitioner()], "other": [XnnpackPartitioner()]}
    edge = to_edge_transform_and_lower(
        programs,
        partitioner=partitioners,
        constant_methods={"vocabulary": 7, "table": torch.ones(2)},
    )
    path = tmp_path / "m.pte"
    path.write_bytes(bytes(edge.to_executorch().buffer))
    assert require_round_trip(path, tmp_path) == 1
    assert aneroid.run(tmp_path / "out.pte", (), method="vocabulary") == [7]
    with pytest.raises(aneroid.Error, match="XnnpackBackend"):
        aneroid.run(path, X, method="other")


def test_external_tensors(tmp_path, network):
    edge = to_edge_transform_and_lower(exported(network, [torch.tensor(X)]))
    program = edge.to_executorch(ExecutorchBackendConfig(external_constants=True))
    (tmp_path / "m.pte").write_bytes(bytes(program.buffer))
    program.write_tensor_data_to_file(str(tmp_path))
    with pytest.raises(aneroid.Error, match="--data"):
        aneroid.run(tmp_path / "m.pte", X)
    given = aneroid.run(tmp_path / "m.pte", X, data=list(tmp_path.glob("*.ptd")))
    assert_agree(given, [network(torch.tensor(X))], 1e-5)


def test_a_kill_leaves_the_old_file_or_the_new(tmp_path):
    output = tmp_path / "out.pte"
    for delay in (0.002, 0.005, 0.01, 0.02, 0.04):
        output.write_text("old")
        with subprocess.Popen(
            [COMMAND, "fix", DEMO, "-o", output], stdout=subprocess.DEVNULL
        ) as process:
            time.sleep(delay)
            process.kill()
        assert output.read_bytes() == b"old" or command_json("check", output)["passes"]
