"""`aneroid export` of language models, called as ExecuTorch's runner calls them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from checkpoints import VOCABULARY, language_model, tokenizer
from exporting import COMMAND, command, file_names
from judges import assert_agree, load_with_coremltools, run_with_executorch

import aneroid
from aneroid.chat import Chat
from aneroid.export import export

CONTEXT, WIDTH = 48, 16


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The model, and the report of its export."""
    folder = tmp_path_factory.mktemp("llama")
    model, words = language_model(folder), tokenizer(is_for_chat=True)
    # A random model would say halves of characters, which the runner's binding cannot return.
    is_whole = [words.decode([token]).isascii() for token in range(VOCABULARY)]
    model.lm_head.weight.data *= torch.tensor(is_whole)[:, None]
    model.save_pretrained(folder)
    return model, export(folder, folder / "m.pte", context=CONTEXT, tokens_per_call=WIDTH)


def calls_of(tokens, prompt, width):
    """The runner's: the prompt in pieces, and then one token at a time."""
    starts = [*range(0, prompt, width), *range(prompt, tokens.shape[1])]
    ends = [*starts[1:], tokens.shape[1]]
    return [(tokens[:, a:b].clone(), torch.tensor([a])) for a, b in zip(starts, ends, strict=True)]


def assert_converses_as_pytorch(path, model, width=WIDTH):
    """The second conversation is the shorter, so that the first one's rows are still there."""
    calls, right = [], []
    for prompt, length in ((37, CONTEXT), (5, 9)):
        tokens = torch.randint(3, VOCABULARY, (1, length))
        logits = model(tokens, use_cache=False).logits
        for piece, start in calls_of(tokens, prompt, width):
            calls.append((piece, start))
            right.append(logits[:, int(start) + piece.shape[1] - 1])
    for given, wanted in zip(run_with_executorch(path, calls), right, strict=True):
        assert_agree(given, [wanted], 0.02)


def test_the_file_and_its_report(llama):
    model, report = llama
    assert_converses_as_pytorch(report.path, model)
    load_with_coremltools(report.path)
    assert report.verdict == "agrees"
    assert report.measures["kl"] < 1e-3
    assert report.measures["perplexity"] == pytest.approx(
        report.measures["pytorch_perplexity"], rel=0.01
    )
    options = [row["option"] for row in report.data["export"]["tokens_per_second"]]
    assert options == ["", "--tokens-per-call 1", "--cache state"]
    assert all(kernel in str(report) for kernel in report.kernels)
    settings = report.path.with_suffix(".tokenizer") / "tokenizer_config.json"
    assert "chat_template" in json.loads(settings.read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="Aneroid's delegate is for Linux")
def test_the_stock_runner_says_what_pytorch_says(llama):
    from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

    model, report = llama
    aneroid.executorch.enable()
    runner = TextLLMRunner(str(report.path), report.details["files"][0])
    prompt, words = "The quick brown fox jumps over the lazy dog", tokenizer(is_for_chat=True)
    ids = words(prompt, return_tensors="pt").input_ids
    assert ids.shape[1] > WIDTH
    right = words.decode(model.generate(ids, max_new_tokens=3, do_sample=False)[0, ids.shape[1] :])
    for _ in range(2):
        pieces, settings = [], GenerationConfig(echo=False, max_new_tokens=3, temperature=0.0)
        runner.generate(prompt, settings, pieces.append)
        runner.reset()
        assert "".join(pieces) == right


def test_past_its_context_it_sees_the_first_tokens_and_the_latest(llama):
    model, report = llama
    length = 2 * CONTEXT + 3
    tokens = torch.randint(3, VOCABULARY, (1, length))
    query, key = torch.arange(length)[:, None], torch.arange(length)
    is_seen = (key <= query) & ((key < 4) | (query - key <= CONTEXT - 4))
    mask = torch.where(is_seen, 0.0, -torch.inf)[None, None]
    right = model(tokens, attention_mask=mask, use_cache=False).logits[:, -1]
    assert_agree(run_with_executorch(report.path, calls_of(tokens, 1, 1))[-1], [right], 0.02)


def test_a_chat_answers_as_pytorch_and_keeps_its_turns(llama):
    model, report = llama
    chat, words = Chat(report.path), tokenizer(is_for_chat=True)
    for text in ("Hi", "So?"):
        messages = [*chat.messages, {"role": "user", "content": text}]
        given = words.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        said = model.generate(given["input_ids"], max_new_tokens=1, do_sample=False)[0, -1:]
        assert "".join(chat.reply(text, 1)) == words.decode(said).rstrip("\ufffd")
    done = command("chat", report.path, "--max-tokens", 1, input="Hi\n")
    assert done.stdout.strip() == chat.messages[1]["content"].strip()


@pytest.mark.parametrize(
    ("model_type", "settings", "options"),
    [
        ("gpt2", {}, {"tokens_per_call": 1}),
        (
            "gemma3_text",
            {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
            {},
        ),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, {"cache": "state"}),
    ],
)
def test_other_kinds_of_layer_and_layout(model_type, settings, options):
    model = language_model("source", model_type, **settings)
    options = {"tokens_per_call": WIDTH} | options
    export("source", "m.pte", context=CONTEXT, **options)
    assert_converses_as_pytorch("m.pte", model, options["tokens_per_call"])


def test_a_stream_past_the_range_of_fp16_is_rescaled():
    model = language_model("source", "gemma3_text", layer_types=["full_attention"] * 2)
    for layer in model.model.layers:
        layer.post_feedforward_layernorm.weight.fill_(20000)
    model.save_pretrained("source")
    report = export("source", "m.pte", context=CONTEXT, tokens_per_call=WIDTH)
    assert report.data["methods"][0]["rescaled_ops"] > 0
    assert_converses_as_pytorch("m.pte", model)


def test_bits_are_calibrated_on_text_as_windows_saves_it():
    model = language_model("source", hidden_size=256, intermediate_size=1024)
    text = Path(__file__).read_text().replace("\n", "\r\n")
    Path("mine.txt").write_bytes(text.encode("utf-8-sig"))
    done = command(
        *("export", "source", "-o", "m.pte", "--context", CONTEXT, "--bits", 8),
        *("--inputs", "mine.txt", "--format", "json"),
    )
    assert 8 * Path("m.pte").stat().st_size <= 8 * model.num_parameters()
    assert 0 < json.loads(done.stdout)["export"]["measures"]["kl"] < 0.1


@pytest.mark.parametrize(
    ("model_type", "options", "words"),
    [
        ("mixtral", {}, "picks experts for each token"),
        ("mamba", {}, "whose state is no row for each token"),
        ("llama", {"context": 129}, "at most 128 tokens"),
        ("llama", {"context": 32, "tokens_per_call": 17}, "at most half of the context"),
        ("llama", {"lengths": [8]}, "--lengths is not for text generation"),
        ("llama", {"inputs": "none.txt"}, "none.txt: there is no such file"),
    ],
)
def test_what_cannot_work_is_refused_before_the_weights_are_read(model_type, options, words):
    language_model("source", model_type)
    Path("source/model.safetensors").unlink()
    with pytest.raises(aneroid.Error, match=words):
        export("source", "m.pte", **options)
    assert file_names() == ["source"]


def test_a_checkpoint_s_own_code_is_not_run():
    Path("source").mkdir()
    Path("source/own.py").write_text("open('ran', 'w')")
    settings = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("source/config.json").write_text(json.dumps(settings))
    with pytest.raises(aneroid.Error, match="only --trust-remote-code runs"):
        export("source", "m.pte")
    assert file_names() == ["source"]


def test_without_transformers_it_says_what_to_install():
    code = "import runpy, sys; sys.modules['transformers'] = None\n"
    code += "runpy.run_module('aneroid.export', run_name='__main__')"
    words = [sys.executable, "-c", code, "some/model", "-o", "m.pte"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, "pip install transformers" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("home", ["bin", "lib/python3.11/site-packages/aneroid.scripts"])
def test_the_command_starts_the_python_of_its_own_environment(home):
    for folder in (home, "bin"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("bin/python3").write_text("#!/bin/sh\necho its own\n")
    Path("bin/python3").chmod(0o755)
    done = subprocess.run([shutil.copy(COMMAND, home), "export"], capture_output=True, check=False)
    assert done.stdout == b"its own\n"
