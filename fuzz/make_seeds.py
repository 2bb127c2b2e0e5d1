"""Write small files made by the real exporters into a folder of seeds for each fuzz target."""

import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/python"))
import exporting

import aneroid


def mixed(x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Use ops of several families, and no weights."""
    y = torch.nn.functional.avg_pool2d(x[None], 2)[0].transpose(1, 2)[:, rows].clone()
    y[0] += 1
    return torch.cat([y, y.softmax(-1) @ y.mT @ y]).sum(1).topk(2).values


def main(root: Path) -> None:
    """Write the seeds under `root`."""
    folders = {
        name: root / name for name in ("pte", "proto", "mil", "payload", "pt2", "ptd", "npz")
    }
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    network = torch.nn.Sequential(torch.nn.Conv1d(2, 4, 3), torch.nn.LayerNorm(2))
    models = {
        "mixed": (mixed, (torch.ones(2, 4, 4), torch.tensor([1, 0]))),
        "network": (network, (torch.ones(1, 2, 4),)),
    }
    for name, (model, inputs) in models.items():
        pte = exporting.export_pte(folders["pte"] / name, model, inputs)
        exporting.export_pte(folders["pte"] / f"{name}_portable", model, inputs, delegate=False)
        (folders["mil"] / name).write_text(aneroid.mil_text(pte))
        package = exporting.export_package(root / f"{name}.mlpackage", model, inputs)
        shutil.copy(next(package.rglob("*.mlmodel")), folders["proto"] / name)
        with zipfile.ZipFile(
            exporting.export_pt2(folders["pt2"] / f"{name}.pt2", model, inputs)
        ) as archive:
            (folders["pt2"] / name).write_bytes(archive.read(f"{name}/models/model.json"))
    program = exporting.exported(*models["network"])
    edge = to_edge_transform_and_lower(program, partitioner=[exporting.partitioner()])
    (folders["payload"] / "network").write_bytes(
        edge.exported_program().graph_module.lowered_module_0.processed_bytes
    )
    external = to_edge_transform_and_lower(program).to_executorch(
        ExecutorchBackendConfig(external_constants=True)
    )
    external.write_tensor_data_to_file(str(folders["ptd"]))
    np.savez(folders["npz"] / "plain", a=np.ones((2, 3), order="F"), b=np.arange(3, dtype=">i4"))
    np.savez_compressed(folders["npz"] / "compressed", a=np.zeros(99, np.float16))
    np.save(folders["npz"] / "one", np.ones((2, 2), bool))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
