"""`aneroid export` of vision, text and speech checkpoints, against their own processors."""

import json
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import soundfile
import torch
import transformers
from checkpoints import (
    LAYERS,
    VOCABULARY,
    as_embedder,
    photo,
    saved,
    speech_model,
    text_encoder,
    tokenizer,
)
from exporting import file_names
from judges import assert_agree, run_with_executorch
from torch.nn import functional as F

import aneroid
import aneroid.coremltools
from aneroid.export import export

LABELS = {0: "ant", 1: "bee", 2: "cat"}
SQUARE = {"height": 32, "width": 32}
NORMALISING = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        yield


def vision_model(kind, config):
    """Saves it, and returns a function that gives PyTorch's results for a photo."""
    processor = transformers.ViTImageProcessor(size=SQUARE, **NORMALISING)
    model = saved("source", kind, config, processor)
    return lambda image: model(**processor(image, return_tensors="pt"))


def classifier():
    config = transformers.ViTConfig(image_size=32, patch_size=8, id2label=LABELS, **LAYERS)
    return vision_model(transformers.AutoModelForImageClassification, config)


def predicted(path, image):
    aneroid.coremltools.enable()
    return ct.models.MLModel(path).predict({"image": image})


def test_a_classifier_takes_an_image_and_gives_labels():
    right = classifier()(photo(9)).logits[0].softmax(0)
    Path("photos").mkdir()
    for i in range(3):
        photo(i).resize((50, 40)).save(f"photos/{i}.JPG")
    Path("photos/._0.JPG").write_text("macOS leaves these")
    report = export("source", "m.mlpackage", inputs="photos", weights="int8")
    said = predicted("m.mlpackage", photo(9))
    assert said["classLabel"] == LABELS[int(right.argmax())]
    assert_agree([[said["classLabel_probs"][name] for name in LABELS.values()]], [right], 0.03)
    assert report.measures["same_label"] == 1


def test_a_pte_takes_pixels_and_holds_its_labels():
    right = classifier()(photo()).logits.softmax(1)
    export("source", "m.pte")
    pixels = torch.tensor(np.array(photo())).permute(2, 0, 1)[None].float().contiguous()
    assert_agree(run_with_executorch("m.pte", [(pixels,)])[0], [right])


def test_a_detector_gives_scores_and_boxes():
    config = transformers.YolosConfig(
        image_size=[32, 32], patch_size=8, num_detection_tokens=5, id2label=LABELS, **LAYERS
    )
    right = vision_model(transformers.AutoModelForObjectDetection, config)(photo())
    export("source", "m.mlpackage")
    said = predicted("m.mlpackage", photo())
    wanted = [right.logits[0].softmax(-1)[:, :3], right.pred_boxes[0]]
    assert_agree([said["confidence"], said["coordinates"]], wanted)


def test_a_segmenter_gives_a_label_for_each_pixel():
    sizes = {"hidden_sizes": [16, 32], "depths": [1, 1], "num_attention_heads": [1, 2]}
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        decoder_hidden_size=32,
        id2label=LABELS,
        initializer_range=0.2,
        **sizes,
    )
    right = vision_model(transformers.AutoModelForSemanticSegmentation, config)(photo()).logits
    export("source", "m.mlpackage")
    said = predicted("m.mlpackage", photo())
    assert_agree([said["logits"]], [right])
    assert np.array_equal(said["segmentation"], said["logits"][0].argmax(0))


def test_a_depth_estimator_gives_a_map():
    sizes = {"hidden_sizes": [16, 32], "depths": [1, 1], "num_attention_heads": [1, 2]}
    config = transformers.GLPNConfig(
        num_encoder_blocks=2, decoder_hidden_size=16, initializer_range=0.1, **sizes
    )
    right = vision_model(transformers.AutoModelForDepthEstimation, config)(photo()).predicted_depth
    assert export("source", "m.mlpackage").measures["relative_error"] < 0.01
    assert_agree([predicted("m.mlpackage", photo())["depth"]], [right])


def padded(length, *texts):
    options = {"padding": "max_length", "max_length": length, "return_tensors": "pt"}
    return tokenizer(is_for_chat=False)(*texts, **options)


def answer_to(given):
    return run_with_executorch("m.pte", [(given.input_ids, given.attention_mask)])[0]


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_an_embedder_pools_as_its_checkpoint_says(pooling):
    model = text_encoder("source", transformers.AutoModel)
    as_embedder(Path("source"), pooling)
    report = export("source", "m.pte", lengths=[16, 32])
    for length in (16, 32):
        given = padded(length, "A short text.")
        rows = model(**given).last_hidden_state * given.attention_mask[..., None]
        right = F.normalize(rows[:, 0] if pooling == "cls_token" else rows.sum(1))
        assert_agree(answer_to(given), [right])
    assert "flexible-shapes" not in {finding.rule for finding in report.findings}


@pytest.mark.parametrize("task", ["SequenceClassification", "TokenClassification"])
def test_a_text_classifier_tells_the_texts_of_a_pair_apart(task):
    model = text_encoder("source", getattr(transformers, f"AutoModelFor{task}"), id2label=LABELS)
    export("source", "m.pte", lengths=[32])
    given = padded(32, "A question?", "An answer.")
    assert given.token_type_ids.any()
    assert_agree(answer_to(given), [model(**given).logits])
    aneroid.extract("m.pte", "inside")
    spec = ct.utils.load_spec(str(next(Path("inside").rglob("*.mlpackage"))))
    assert json.loads(spec.description.metadata.userDefined["labels"]) == list(LABELS.values())


def test_whisper_decodes_as_pytorch_through_the_runner_s_methods():
    model, extractor = speech_model("source")
    tone = np.sin(np.arange(44100) ** 1.5 / 2000)
    soundfile.write("stereo.wav", np.stack([tone, tone / 2], 1), 44100)
    export("source", "m.pte", inputs="stereo.wav")
    features = extractor(tone[:16000], sampling_rate=16000, return_tensors="pt").input_features
    ((encoded,),) = run_with_executorch("m.pte", [(features,)], "encoder")
    tokens = torch.randint(3, VOCABULARY, (1, 6))
    right = model(features, decoder_input_ids=tokens).logits
    calls = [(tokens[:, i : i + 1].clone(), encoded, torch.tensor([i])) for i in range(6)]
    for i, given in enumerate(run_with_executorch("m.pte", calls, "text_decoder")):
        assert_agree(given, [right[:, i : i + 1]], 0.02)


def test_a_task_without_a_recipe_points_to_compile():
    text_encoder("source", transformers.AutoModelForQuestionAnswering)
    with pytest.raises(aneroid.Error, match=r"BertForQuestionAnswering.*aneroid compile"):
        export("source", "m.pte")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bits": 6}, "it needs --inputs, with real photos"),
        ({"inputs": "broken.png"}, "broken.png: it cannot be read as a photo"),
        ({"context": 64}, "--context is not for image classification"),
    ],
)
def test_bad_requests_leave_nothing(options, words):
    classifier()
    Path("broken.png").write_text("no photo")
    with pytest.raises(aneroid.Error, match=words):
        export("source", "m.mlpackage", **options)
    assert file_names() == ["broken.png", "source"]
