"""Pretrained models, each with real inputs and a measure of how well its task is done."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skimage
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

# Model-written.
SENTENCES = [
    "The film is a delight from start to finish, and the cast has never been better.",
    "A dull, lifeless script wastes two hours and a very talented crew.",
    "The ferry leaves the harbour at seven and reaches the island before noon.",
    "I would happily eat at this little place every night of the week.",
    "The battery died after a day, and nobody answered my complaints.",
    "Bees find their way home by the sun and by the landmarks around the hive.",
    "What a warm, funny and wise book this turned out to be.",
    "The hotel was dirty, loud and far more expensive than promised.",
    "Interest rates rose again this spring, which slowed the sale of houses.",
    "It is hard to imagine a more graceful ending to the series.",
    "Nothing in this sequel works, least of all the jokes.",
    "The goalkeeper saved two penalties and the home side went through.",
]
PHOTOS = ["chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png"]

Steps = list[tuple[torch.Tensor, ...]]
Outputs = list[NDArray[Any]]


class Called(torch.nn.Module):
    """`function(model, *inputs)` as a module."""

    def __init__(self, function: Callable[..., Any], model: Any) -> None:
        super().__init__()
        self.function, self.model = function, model.float()
        self.eval().requires_grad_(False)

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Return the one output."""
        return self.function(self.model, *inputs)


@dataclass
class Task:
    """A model, its inputs, and how much of PyTorch's answers some outputs keep, from 0 to 1."""

    module: Called
    steps: Steps
    kept: Callable[[Outputs, Outputs], float]


def same_choices(got: Outputs, right: Outputs) -> float:
    """Return the share of rows with PyTorch's top choice."""
    ours, theirs = np.concatenate(got), np.concatenate(right)
    return float(((ours.argmax(-1) == theirs.argmax(-1)) & np.isfinite(ours).all(-1)).mean())


def same_perplexity(got: Outputs, right: Outputs) -> float:
    """Return PyTorch's perplexity over ours, on text that is drawn from PyTorch's model."""
    ours, theirs = (torch.tensor(np.concatenate(x)).log_softmax(-1) for x in (got, right))
    return float((theirs.exp() * (ours - theirs)).sum(-1).mean().exp().nan_to_num())


def same_similarities(got: Outputs, right: Outputs) -> float:
    """Return the mean cosine with PyTorch's vectors, which a stored index would hold."""
    ours, theirs = (torch.tensor(np.concatenate(x)) for x in (got, right))
    return float(torch.cosine_similarity(ours, theirs, -1).mean().nan_to_num())


def photos() -> list[Image.Image]:
    """Return scikit-image's photos, whole and cropped."""
    whole = [
        Image.open(Path(skimage.__file__).parent / "data" / name).convert("RGB") for name in PHOTOS
    ]
    return whole + [
        photo.crop((0, 0, photo.width * 5 // 6, photo.height * 5 // 6)) for photo in whole
    ]


def pixels_of(photo: Image.Image) -> torch.Tensor:
    """Return a photo as an ImageNet model takes it."""
    mean, spread = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    pixels = (np.asarray(photo.resize((224, 224))) / 255 - mean) / spread
    return torch.tensor(pixels).float().permute(2, 0, 1)[None].contiguous()


def images(source: str) -> Task:
    """Classify ten photos."""
    model = transformers.AutoModelForImageClassification.from_pretrained(source)
    steps: Steps = [(pixels_of(photo),) for photo in photos()]
    return Task(Called(lambda m, x: m(x).logits, model), steps, same_choices)


def padded(source: str) -> Steps:
    """Return the sentences' tokens and masks, in one batch."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    given = tokenizer(SENTENCES, padding="max_length", max_length=40, return_tensors="pt")
    return [(given.input_ids, given.attention_mask)]


def sentiment(source: str) -> Task:
    """Classify the sentences."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    return Task(
        Called(lambda m, ids, mask: m(ids, mask).logits, model), padded(source), same_choices
    )


def embeddings(source: str) -> Task:
    """Embed the sentences."""

    def embed(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = model(ids, mask).last_hidden_state * mask[..., None]
        return torch.nn.functional.normalize(states.sum(1) / mask.sum(1, keepdim=True))

    model = transformers.AutoModel.from_pretrained(source)
    return Task(Called(embed, model), padded(source), same_similarities)


def language(source: str) -> Task:
    """Predict each next token of the sentences."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    ids = tokenizer(" ".join(SENTENCES), return_tensors="pt").input_ids
    steps: Steps = [(ids[:, :64],), (ids[:, 64:128],)]
    return Task(Called(lambda m, x: m(x, use_cache=False).logits, model), steps, same_perplexity)


def translation(source: str) -> Task:
    """Predict each next token of the model's own translations."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    prompts = [f"Translate English to German: {sentence}" for sentence in SENTENCES[:4]]
    given = tokenizer(prompts, padding="max_length", max_length=40, return_tensors="pt")
    reply = model.generate(**given, min_new_tokens=15, max_new_tokens=15, do_sample=False)
    module = Called(lambda m, a, b, c: m(a, b, c, use_cache=False).logits, model)
    return Task(module, [(given.input_ids, given.attention_mask, reply)], same_perplexity)


TASKS: dict[str, Callable[[], Task]] = {
    "resnet-50": lambda: images("microsoft/resnet-50"),
    "distilbert": lambda: sentiment("distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
    "minilm": lambda: embeddings("sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": lambda: language("distilbert/distilgpt2"),
    "smollm2": lambda: language("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "flan-t5-small": lambda: translation("google/flan-t5-small"),
}
