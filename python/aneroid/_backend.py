"""Compiles ExecuTorch's partitions into payloads for Apple's stock Core ML delegate."""

import contextlib
import json
import warnings
from typing import Any, final

import torch
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.lowered_backend_module import LoweredBackendModule
from torch.export import ExportedProgram

from aneroid import _core, _torch

DELEGATE_ID = "CoreMLBackend"
# By Core ML's specification version.
_RELEASES = {"6": 15, "7": 16, "8": 17, "9": 18, "10": 26}
SKIP_RUN = "aneroid_skip_run"
# The last release that the compiler has forms for.
_NEWEST = 18


def _is_quantized(node: torch.fx.Node) -> bool:
    return node.op == "call_function" and "quantize" in str(node.target)


class Specs:
    """The compile specs that `CoreMLBackend.generate_compile_specs` makes, as far as they apply."""

    def __init__(self, specs: list[CompileSpec]) -> None:
        self._values = {spec.key: bytes(spec.value).decode() for spec in specs}
        if self._values.get("model_type") == "compiled_model":
            raise _core.Error("only Apple's compiler makes a compiled model; use MODEL_TYPE.MODEL")
        self._asked_os = _RELEASES.get(self._values.get("min_deployment_target", ""))
        self.os = self._asked_os or _NEWEST
        self.is_half = self._values.get("model_compute_precision") != "float32"
        self.shares_weights = self._values.get("multimethod_weight_sharing_strategy") != "disabled"

    def releases_for(self, programs: list[ExportedProgram]) -> range:
        """Return the releases to try. With none asked for, the oldest that works is wanted."""
        nodes = [node for program in programs for node in program.graph.nodes]
        has_state = any(program.graph_signature.buffers_to_mutate for program in programs)
        # An older opset would take these too, but only by decoding them.
        is_compressed = self._weights() or any(_is_quantized(node) for node in nodes)
        if self._asked_os or len(programs) > 1 or has_state or is_compressed:
            return range(self.os, self.os + 1)
        passes_halves = any(getattr(n.meta.get("val"), "dtype", None) == torch.half for n in nodes)
        return range(16 if passes_halves else 15, _NEWEST + 1)

    def options(
        self, program: ExportedProgram | None = None, os: int | None = None
    ) -> _core.CompileOptions:
        """Return the compiler's options; with `program`, its enumerated shapes too."""
        units = self._values.get("compute_units", "")
        options = _core.CompileOptions()
        options.target = _core.Target("", f"ios{os or self.os}", units)
        options.precision = "fp16" if self.is_half else "fp32"
        options.weights = self._weights()
        options.skips_run = SKIP_RUN in self._values
        options.enumerated_shapes = self._enumerated_shapes(program) if program else {}
        return options

    def _weights(self) -> str:
        if "op_linear_quantizer_config" not in self._values:
            return ""
        config = json.loads(self._values["op_linear_quantizer_config"])
        is_grouped = config.get("granularity") == "per_block"
        group = f"-g{config.get('block_size', 32)}" if is_grouped else ""
        return str(config.get("dtype", "int8")).removeprefix("u") + group

    def _enumerated_shapes(self, program: ExportedProgram) -> dict[str, list[list[int]]]:
        if "enumerated_shapes" not in self._values:
            return {}
        # The spec is in a private form of ExecuTorch's, which only its own code can read.
        from executorch.backends.apple.coreml.compiler import enumerated_shape_utils as utils

        listed = utils._SymbolicShapeToEnumeratedShapeMap.from_json(
            self._values["enumerated_shapes"]
        )
        return {
            given.name: [list(shape.shape) for shape in given.shape.shapes]
            for given in utils._get_ct_inputs(program, listed)
            if hasattr(given.shape, "shapes")
        }


def _compile_for(
    programs: dict[str, ExportedProgram], options: _core.CompileOptions
) -> tuple[bytes, str]:
    sources = []
    for name, program in programs.items():
        sources.append(_core.Source(name, _torch.load(program, "a partition"), []))
        _torch.add_examples(sources[-1], program, None, options)
    payload, key, unjudged = _core.compile_payload(sources, options)
    for sentence in [] if options.skips_run else unjudged:
        warnings.warn(f"Aneroid has not judged a partition: {sentence}", stacklevel=1)
    return payload, key


def _compile(programs: dict[str, ExportedProgram], specs: Specs) -> tuple[bytes, str]:
    first = next(iter(programs.values()))
    *older, newest = specs.releases_for(list(programs.values()))
    for os in older:
        with contextlib.suppress(_core.Error):
            return _compile_for(programs, specs.options(first, os))
    return _compile_for(programs, specs.options(first, newest))


def _require_private_state(methods: dict[str, list[ExportedProgram]]) -> None:
    """Refuse a buffer that one method keeps as Core ML state and another uses too."""
    users: dict[tuple[str, int], set[str]] = {}
    states = set()
    for method, programs in methods.items():
        for program in programs:
            for name, buffer in program.named_buffers():
                key = name, buffer.data_ptr()
                users.setdefault(key, set()).add(method)
                if name in program.graph_signature.buffers_to_mutate.values():
                    states.add(key)
    for key in sorted(states):
        if len(users[key]) > 1:
            raise _core.Error(
                f"{' and '.join(sorted(users[key]))} use the buffer `{key[0]}`, but Core ML state "
                "cannot be shared. Use aneroid.compile; or pass take_over_mutable_buffer=False, "
                "and share_mutable_buffers=True to ExecuTorch's MemoryPlanningPass"
            )


@final
class AneroidBackend(BackendDetails):  # type: ignore[misc]
    """ExecuTorch finds a backend by its class's name, so this one cannot take Apple's."""

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        """Compile one partition."""
        return PreprocessResult(_compile({"forward": edge_program}, Specs(compile_specs))[0])

    @classmethod
    def preprocess_multimethod(
        cls,
        edge_programs: dict[str, list[ExportedProgram]],
        compile_specs: dict[str, list[list[CompileSpec]]],
    ) -> Any:
        """Compile partition k of every method into one model, in which they share weights."""
        _require_private_state(edge_programs)
        counts = {len(programs) for programs in edge_programs.values()}
        specs = [Specs(given) for given in next(iter(compile_specs.values()))]
        can_share = all(given.shares_weights and given.os >= 18 for given in specs)
        if len(edge_programs) == 1 or len(counts) > 1 or not can_share:
            return super().preprocess_multimethod(edge_programs, compile_specs)
        results: dict[str, list[PreprocessResult]] = {method: [] for method in edge_programs}
        for k, given in enumerate(specs):
            payload, key = _compile({name: each[k] for name, each in edge_programs.items()}, given)
            store = NamedDataStore()
            store.add_named_data(key, payload)
            shared = store.get_named_data_store_output()
            for method, result in results.items():
                reference = _core.payload_reference(key, method)
                result.append(PreprocessResult(reference, data_store_output=shared))
        return results

    @classmethod
    def copy_exported_program_for_preprocess(
        cls, edge_program: ExportedProgram, compile_specs: Any
    ) -> ExportedProgram:
        """Return the program itself, since compiling leaves it alone."""
        return edge_program


def _write_stock_id() -> None:
    """Have ExecuTorch write Apple's id for this backend, so that devices need nothing new."""
    read_id = LoweredBackendModule.backend_id.fget

    def backend_id(module: LoweredBackendModule) -> str:
        name = str(read_id(module))
        return DELEGATE_ID if name == AneroidBackend.__name__ else name

    LoweredBackendModule.backend_id = property(backend_id)


_write_stock_id()
