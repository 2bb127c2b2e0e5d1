"""The manual's commands work as they are written."""

import re
import shlex
import shutil

from exporting import DEMO, ROOT, command


def blocks_of(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_blocks(page):
    for language, code in blocks_of(page):
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            command(*shlex.split(line)[1:])


def test_the_commands_in_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks("README.md")
    assert {"model.pte", "fixed.pte", "report.html"} <= {file.name for file in tmp_path.iterdir()}


def test_the_worked_examples_of_the_four_failures(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DEMO.parent, tmp_path / "demo"))
    run_blocks("docs/failures.md")
    report = command("check", DEMO, exits=1).stdout
    quoted = [code.strip() for kind, code in blocks_of("docs/failures.md") if kind == "text"]
    assert [excerpt in report for excerpt in quoted] == [True] * 4


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
