"""Bad input gets one message that names the file, and nothing is lost."""

import resource
import shutil

import pytest
from exporting import DEMO, command

INPUTS = DEMO.with_name("inputs_step0.npz")
DAMAGE = {
    "missing": None,
    "empty": lambda _: b"",
    "foreign": lambda _: b"\x89PNG\r\n\x1a\n" + bytes(200),
    "cut in the header": lambda whole: whole[:20],
    "cut in half": lambda whole: whole[: len(whole) // 2],
    "cut at the end": lambda whole: whole[:-1000],
}
COMMANDS = {
    "check": [],
    "inspect": [],
    "extract": ["-o", "out"],
    "fix": ["-o", "out.pte"],
    "compile": ["-o", "out.pte"],
    "run": ["--inputs", INPUTS, "--outputs", "out.npz"],
    "verify": ["--against", DEMO],
    "reduce": ["-o", "out.pte", "--", "false"],
}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_model(tmp_path, name, damage):
    if DAMAGE[damage]:
        (tmp_path / "bad.pte").write_bytes(DAMAGE[damage](DEMO.read_bytes()))
    before = sorted(tmp_path.iterdir())
    done = command(name, "bad.pte", *COMMANDS[name], exits=2, cwd=tmp_path)
    assert done.stderr.startswith("aneroid: bad.pte: ")
    assert (done.stderr.count("\n"), done.stdout) == (1, "")
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "output", ["m.pte", "link.pte", "no/such/folder.pte", "folder", "out.mlpackage"]
)
def test_an_output_that_cannot_be_written(tmp_path, output):
    shutil.copy(DEMO, tmp_path / "m.pte")
    (tmp_path / "link.pte").symlink_to("m.pte")
    (tmp_path / "folder").mkdir()
    before = sorted(tmp_path.rglob("*"))
    assert output in command("fix", "m.pte", "-o", output, exits=2, cwd=tmp_path).stderr
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "m.pte").read_bytes() == DEMO.read_bytes()


def test_a_full_disk_leaves_the_old_output(tmp_path):
    (tmp_path / "out.pte").write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = command("fix", DEMO, "-o", "out.pte", exits=2, cwd=tmp_path, preexec_fn=limit)
    assert "out.pte: cannot write" in done.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.pte", "old")]
