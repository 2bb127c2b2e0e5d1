"""Images, labels, names and metadata, against what coremltools writes for the same request."""

import os
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import torch
from exporting import command, command_json, convert, export_pt2, exported, file_names
from judges import assert_agree, load_with_coremltools
from PIL import Image, ImageOps
from torch import nn

import aneroid
import aneroid.coremltools

HEIGHT, WIDTH = 16, 24
LABELS = ["ant", "bee", "crème brûlée"]
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    aneroid.coremltools.enable()
    with torch.no_grad():
        yield


class Scores(nn.Module):
    def __init__(self, channels=3, finish=lambda x: x):
        super().__init__()
        self.conv, self.finish = nn.Conv2d(channels, 3, (HEIGHT, WIDTH)), finish

    def forward(self, x):
        return {"scores": self.finish(self.conv(x).flatten(1))}


class Filter(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        return {"y": (self.conv(x) * 100 + 128).clamp(0, 255)}


def example(channels=3):
    return (torch.rand(1, channels, HEIGHT, WIDTH),)


def photo(mode="RGB", size=(WIDTH, HEIGHT)):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize(size).convert(mode)


def normalised(image):
    pixels = torch.tensor(np.array(image.convert("RGB"))) / 255
    return ((pixels - torch.tensor(MEAN)) / torch.tensor(STD)).permute(2, 0, 1)[None].contiguous()


def description_of(path):
    """Without the keys in which each converter names itself."""
    description = ct.utils.load_spec(str(path)).description
    for key in list(description.metadata.userDefined):
        if "coremltools" in key or "aneroid" in key:
            del description.metadata.userDefined[key]
    return description


def convert_too(model, given, **options):
    convert("theirs.mlpackage", exported(model, given).run_decompositions({}), **options)


def predictions(given):
    """Ours and theirs, once their interfaces are found equal."""
    assert description_of("ours.mlpackage") == description_of("theirs.mlpackage")
    load_with_coremltools("ours.mlpackage")
    return [ct.models.MLModel(f"{name}.mlpackage").predict(given) for name in ("ours", "theirs")]


@pytest.mark.parametrize(
    ("color", "layout", "mode", "bias"),
    [
        ("rgb", "RGB", "RGB", [-1, 0, 0.5]),
        ("bgr", "BGR", "RGB", [-1, 0, 0.5]),
        ("gray", "GRAYSCALE", "L", -1),
        ("gray16", "GRAYSCALE_FLOAT16", "F", -1),
    ],
)
def test_images_in_and_out(color, layout, mode, bias):
    model, inputs = Filter(np.size(bias)), example(np.size(bias))
    images = {"x": aneroid.Image(color, scale=1 / 255, bias=bias), "y": aneroid.Image(color)}
    aneroid.compile(model, inputs, "ours.mlpackage", images=images)
    kind = {"color_layout": ct.colorlayout[layout]}
    convert_too(
        model,
        inputs,
        inputs=[ct.ImageType("x", inputs[0].shape, scale=1 / 255, bias=bias, **kind)],
        outputs=[ct.ImageType("y", **kind)],
    )
    ours, theirs = predictions({"x": photo(mode)})
    assert np.abs(np.array(ours["y"], float) - np.array(theirs["y"], float)).max() <= 1


@pytest.mark.parametrize("labels", [LABELS, [7, 3, 5]])
def test_a_classifier(labels):
    model, inputs = Scores(finish=lambda x: x.softmax(1)), example()
    aneroid.compile(model, inputs, "ours.mlpackage", labels=labels)
    convert_too(
        model,
        inputs,
        inputs=[ct.TensorType("x", inputs[0].shape, np.float32)],
        classifier_config=ct.ClassifierConfig(labels),
    )
    ours, theirs = predictions({"x": inputs[0].numpy()})
    assert ours["classLabel"] == theirs["classLabel"]
    assert ours["classLabel_probs"] == pytest.approx(theirs["classLabel_probs"], abs=1e-3)


def test_names_fp16_and_metadata():
    model, inputs = Scores(), example()
    about = {"author": "A", "license": "B", "version": "1.2", "description": "C"}
    aneroid.compile(
        model,
        inputs,
        "ours.mlpackage",
        names={"x": "frame", "scores": "votes"},
        boundary="fp16",
        descriptions={"frame": "D", "scores": "E"},
        metadata=about | {"preview": "poseEstimation", "own": "F"},
    )
    theirs = ct.convert(
        exported(model, inputs).run_decompositions({}),
        inputs=[ct.TensorType("frame", inputs[0].shape, np.float16)],
        outputs=[ct.TensorType("votes", dtype=np.float16)],
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    )
    theirs.author, theirs.license, theirs.version, theirs.short_description = about.values()
    theirs.input_description["frame"], theirs.output_description["votes"] = "D", "E"
    theirs.user_defined_metadata["com.apple.coreml.model.preview.type"] = "poseEstimation"
    theirs.user_defined_metadata["own"] = "F"
    theirs.save("theirs.mlpackage")
    ours, theirs = predictions({"frame": inputs[0].half().numpy()})
    assert_agree([ours["votes"]], [theirs["votes"]])


def test_images_of_enumerated_sizes():
    model, inputs, shapes = Filter(3), example(), [(1, 3, HEIGHT, WIDTH), (1, 3, 32, 32)]
    sizes = [{2: torch.export.Dim("h", max=32), 3: torch.export.Dim("w", max=32)}]
    aneroid.compile(
        model,
        inputs,
        "ours.mlpackage",
        dynamic_shapes=sizes,
        enumerated_shapes={"x": shapes},
        images={"x": aneroid.Image(scale=1 / 255)},
    )
    image = ct.ImageType("x", ct.EnumeratedShapes(shapes), 1 / 255)
    program = exported(model, inputs, dynamic_shapes=sizes).run_decompositions({})
    convert("theirs.mlpackage", program, inputs=[image])
    assert description_of("ours.mlpackage").input == description_of("theirs.mlpackage").input


@pytest.fixture
def classifier():
    """A model that gives logits, as m.pt2, and as the command makes an app's package of that."""
    model = Scores()
    export_pt2("m.pt2", model, example())
    Path("labels.txt").write_bytes("\r\n".join([*LABELS, ""]).encode("utf-8-sig"))
    photo(size=(60, 40)).save("photo.jpg")
    image = f"x:mean={','.join(map(str, MEAN))}:std={','.join(map(str, STD))}"
    command(
        *("compile", "m.pt2", "-o", "m.mlpackage", "--image", image, "--labels", "labels.txt"),
        *("--metadata", "author=Aneroid", "--describe", "x=A photo", "--inputs", "photo.jpg"),
    )
    return model


def test_a_mean_and_a_deviation_for_each_channel_and_a_softmax(classifier):
    said = ct.models.MLModel("m.mlpackage").predict({"x": photo()})["classLabel_probs"]
    right = classifier(normalised(photo()))["scores"][0].softmax(0)
    assert_agree([[said[label] for label in LABELS]], [right])


def test_inspect_shows_it_all_and_fix_keeps_it(classifier):
    shown = command("inspect", "m.mlpackage").stdout
    assert all(text in shown for text in ("Aneroid", "A photo", "bee", "image"))
    model = Scores(finish=lambda x: nn.functional.softplus(x).softmax(1))
    inputs = [ct.ImageType("x", example()[0].shape, 1 / 255)]
    convert_too(model, example(), inputs=inputs, classifier_config=ct.ClassifierConfig(LABELS))
    assert aneroid.fix("theirs.mlpackage", "ours.mlpackage", photo()).repairs
    ours, theirs = predictions({"x": photo()})
    assert ours["classLabel_probs"] == pytest.approx(theirs["classLabel_probs"], abs=1e-3)


def test_verify_holds_a_classifier_to_its_source_on_a_folder_of_photos(classifier):
    Path("photos").mkdir()
    photo("RGBA").save("photos/a.png")
    photo("L", (99, 70)).save("photos/b.JPEG")
    Path("photos/.DS_Store").write_text("")
    arguments = ("verify", "m.mlpackage", "--inputs", "photos", "--against")
    assert command_json(*arguments, "m.pt2")["verdict"] == "agrees"
    export_pt2("other.pt2", Scores(), example())
    assert command_json(*arguments, "other.pt2", exits=1)["verdict"] == "disagrees"
    assert aneroid.verify("m.mlpackage", photo(), against=exported(classifier, example()))


@pytest.mark.parametrize(
    ("name", "mode", "orientation"),
    [("a.png", mode, 1) for mode in ("RGB", "RGBA", "P", "L", "1")]
    + [("a.jpg", "RGB", turn) for turn in range(1, 9)]
    + [("a.jpg", "L", 1)],
)
def test_photos_are_read_as_pillow_reads_them(name, mode, orientation):
    aneroid.compile(
        nn.ReLU(), example(), "m.mlpackage", images={"input": aneroid.Image()}, precision="fp32"
    )
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo(mode, (50, 37)).save(name, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(name)).convert("RGB")
    right = np.array(upright.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR), float)
    command("run", "m.mlpackage", "--inputs", name, "--outputs", "out.npy")
    assert np.abs(np.load("out.npy")[0].transpose(1, 2, 0) - right).max() <= 2


def test_verify_follows_a_buffer_that_a_package_passes_in_and_out():
    class Total(nn.Module):
        def __init__(self, decay):
            super().__init__()
            self.decay = decay
            self.register_buffer("total", torch.ones(5))

        def forward(self, x):
            return self.total.mul_(self.decay).add_(x) * 2

    for name, decay in (("m.pt2", 0.5), ("other.pt2", 0.9)):
        export_pt2(name, Total(decay), (torch.randn(5),))
    command("compile", "m.pt2", "-o", "m.mlpackage")
    assert "total" in [feature.name for feature in description_of("m.mlpackage").input]
    assert command_json("verify", "m.mlpackage", "--against", "m.pt2")["verdict"] == "agrees"
    command("verify", "m.mlpackage", "--against", "other.pt2", exits=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o m.pte --image x", "images and labels need a .mlpackage"),
        ("--image y", "no input or output `y`"),
        ("--image x:gray", "cannot be gray"),
        ("--image x:std=0", "cannot be 0"),
        ("--image x:bias=1,2", "its bias has 2 numbers"),
        ("--image scores", "an image is [1, 3, height, width]"),
        ("--labels two.txt", "not one score for each of 2 labels"),
        ("--rename x=scores", "would both be called `scores`"),
        ("--image x --inputs cut.jpg", "cut.jpg"),
        ("--image x --inputs cut.png", "cut.png"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    export_pt2("m.pt2", Scores(), example())
    Path("two.txt").write_text("a\nb\n")
    for name in ("cut.jpg", "cut.png"):
        photo(size=(300, 300)).save(name)
        os.truncate(name, Path(name).stat().st_size // 2)
    output = [] if "-o " in options else ["-o", "m.mlpackage"]
    assert words in command("compile", "m.pt2", *output, *options.split(), exits=2).stderr
    assert file_names() == ["cut.jpg", "cut.png", "m.pt2", "two.txt"]


def test_equal_labels_hide_no_class():
    model = nn.Linear(4, 4)
    x = torch.randn(1, 4)
    aneroid.compile(model, (x,), "m.mlpackage", labels=["crane", "crane (1)", "crane", "crane"])
    said = ct.models.MLModel("m.mlpackage").predict({"input": x.numpy()})["classLabel_probs"]
    keys = ["crane (2)", "crane (1)", "crane (3)", "crane"]
    assert_agree([[said[key] for key in keys]], [model(x)[0].softmax(0)])


@pytest.mark.parametrize("scaled", [torch.rand, torch.randn])
def test_an_image_input_refuses_an_array_that_is_scaled_already(scaled):
    x, images = scaled(1, 3, HEIGHT, WIDTH), {"input": aneroid.Image(scale=1 / 255)}
    aneroid.compile(nn.Conv2d(3, 4, 1), (x,), "m.mlpackage", images=images)
    with pytest.raises(aneroid.Error, match="pixels from 0 to 255"):
        aneroid.run("m.mlpackage", (x,))
    assert aneroid.run("m.mlpackage", (torch.zeros_like(x),))[0].shape == (1, 4, HEIGHT, WIDTH)


def test_a_list_in_place_of_a_tuple_is_explained():
    with pytest.raises(aneroid.Error, match="a list holds steps"):
        aneroid.compile(nn.Bilinear(2, 2, 2), [torch.ones(2), torch.ones(2)], "m.pte")
