"""Opens the parts of a checkpoint, with one clear error for each that cannot be."""

import json
import os
from pathlib import Path
from typing import Any

import torch
import transformers

from aneroid._core import Error
from aneroid._libraries import failing_as
from aneroid.export._request import Request


class Checkpoint:
    """A name on the hub or a folder. Only its configuration is read at first."""

    def __init__(self, request: Request) -> None:
        self.name = os.fspath(request.model)
        self._options = {
            "revision": request.revision,
            "trust_remote_code": request.trust_remote_code,
        }
        self._require_folder_or_name()
        with failing_as(self.name, "its configuration cannot be read"):
            settings, _ = transformers.PreTrainedConfig.get_config_dict(
                self.name, revision=request.revision
            )
        is_known = settings.get("model_type") in transformers.CONFIG_MAPPING
        if "auto_map" in settings and not is_known and not request.trust_remote_code:
            raise self.error("it needs Python of its own, which only --trust-remote-code runs")
        if settings.get("quantization_config"):
            raise self.error("it is quantised already; export its original, with --bits")
        self.config = self.part(transformers.AutoConfig, "configuration")

    def _require_folder_or_name(self) -> None:
        path = Path(self.name)
        if path.is_file():
            raise self.error(
                "it is a file; name a checkpoint's folder, or give a .pt2 to `aneroid compile`"
            )
        if path.is_dir() and not (path / "config.json").is_file():
            raise self.error("it has no config.json, so it is no checkpoint")
        if not path.exists() and (self.name.count("/") > 1 or self.name.startswith((".", "/"))):
            raise self.error("there is no such folder")

    @property
    def architecture(self) -> str:
        """The name of the class that saved it."""
        return str(next(iter(self.config.architectures or []), self.config.model_type))

    def error(self, cause: str) -> Error:
        """Return an error that names the checkpoint."""
        return Error(f"{self.name}: {cause}")

    def part(self, kind: Any, what: str, **options: Any) -> Any:
        """Return what the class `kind` loads from it."""
        with failing_as(self.name, f"its {what} cannot be loaded"):
            return kind.from_pretrained(self.name, **self._options, **options)

    def file(self, name: str) -> Path | None:
        """Return one of its files, or None if it has none such."""
        with failing_as(self.name, f"its {name} cannot be fetched"):
            found = transformers.utils.cached_file(
                self.name,
                name,
                revision=self._options["revision"],
                _raise_exceptions_for_missing_entries=False,
            )
        return Path(found) if found else None

    def settings(self, name: str) -> Any:
        """Return what one of its JSON files holds, or None."""
        file = self.file(name)
        with failing_as(self.name, f"its {name} cannot be read"):
            return json.loads(file.read_bytes()) if file else None

    def labels(self) -> list[str]:
        """Return the name of each class."""
        count = self.config.num_labels
        named = getattr(self.config, "label_names", None) or self.config.id2label or {}
        named = dict(enumerate(named)) if isinstance(named, list) else named
        return [str(named.get(i, i)) for i in range(count)]

    def metadata(self, task: str) -> dict[str, str]:
        """Return what Xcode is to show of it. A folder's path is nobody else's business."""
        name = Path(self.name).resolve().name if Path(self.name).is_dir() else self.name
        return {"description": f"{name}, for {task}"}

    def tokenizer(self) -> Any:
        """Return its tokenizer."""
        tokenizer = self.part(transformers.AutoTokenizer, "tokenizer")
        # Without files, transformers makes one that knows only its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise self.error("it has no tokenizer; save one into it")
        return tokenizer

    def model(self, kind: Any, **options: Any) -> Any:
        """Return the model in fp32, which is what the export is judged by."""
        model, loading = self.part(
            kind, "weights", dtype=torch.float32, output_loading_info=True, **options
        )
        # BERT's pooler is often left out where it is not used.
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise self.error(f"it lacks {len(missing)} of its weights, such as `{missing[0]}`")
        return model.eval()

    def skeleton(self, kind: Any) -> Any:
        """Return the model without weights, to learn at once whether it can be exported."""
        trusts = self._options["trust_remote_code"]
        with failing_as(self.name, "it cannot be built"), torch.device("meta"):
            config = self.part(transformers.AutoConfig, "configuration")
            return kind.from_config(config, dtype=torch.float32, trust_remote_code=trusts).eval()
