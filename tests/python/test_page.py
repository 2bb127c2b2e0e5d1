"""The web page of `check --html`, in headless Chromium."""

import json
import shutil
from collections import OrderedDict

import pytest
import torch
from exporting import DEMO, command, command_json
from playwright.sync_api import expect, sync_playwright

import aneroid

BROWSERS = (
    "chromium",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
BROWSER = next(filter(None, map(shutil.which, BROWSERS)), None)

pytestmark = pytest.mark.skipif(BROWSER is None, reason="neither Chromium nor Chrome is installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser):
    """A tab with no network, which must load nothing but files and raise no error."""
    context = browser.new_context(offline=True)
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url.startswith("file:") or trouble.append(r.url))
    yield page
    context.close()
    assert trouble == []


@pytest.fixture
def show(page, tmp_path):
    def show(*arguments):
        report = command_json("check", *arguments, "--html", tmp_path / "report.html", exits=None)
        page.goto((tmp_path / "report.html").as_uri())
        return report

    return show


def column(page, number):
    return page.locator(f".rows .row > :nth-child({number})").all_inner_texts()


def red_of(page, colour):
    return page.evaluate(f"parseInt(getComputedStyle(document.body).{colour}.slice(4))")


def chain(path, count):
    """Pairs of a convolution that is worth the Neural Engine and an op that it cannot run."""
    tensor, weight = "tensor<fp16, [1, 256, 64, 64]>", "tensor<fp16, [256, 256, 1, 1]>"
    blob = 'BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64))'
    lines = [f"{weight} w = const()[val = {weight}({blob})];"]
    for i in range(count):
        op = f"tan(x = v{i})" if i % 2 else f"conv(x = v{i}, weight = w)"
        lines.append(f"{tensor} v{i + 1} = {op};")
    body = "\n".join(lines)
    path.write_text(f"program(1.3) {{ func main<ios18>({tensor} v0) {{ {body} }} -> (v{count}); }}")
    return path


def test_the_verdict_comes_first_and_each_finding_has_its_evidence(page, show):
    report = show(DEMO)
    verdict = command("check", DEMO, exits=1).stdout.splitlines()[0].split(": ")[1]
    expect(page.locator("h1")).to_contain_text(verdict)
    cards = page.locator(".finding")
    expect(cards).to_have_count(len(report["findings"]))
    for card, finding in zip(cards.all(), report["findings"], strict=True):
        for field in ("severity", "rule", "evidence", "message", "remedy"):
            expect(card).to_contain_text(finding[field].replace("`", ""))


def test_a_finding_leads_to_its_ops_and_their_neighbours(page, show):
    report = show(DEMO)
    (index,) = next(f["ops"] for f in report["findings"] if f["rule"] == "extent-limit")
    page.locator(".finding", has_text="extent-limit").get_by_role("button").click()
    assert column(page, 1) == [str(index)]
    (feeder,) = next(op["inputs"] for op in report["programs"][0]["ops"] if op["index"] == index)
    page.get_by_role("group", name=f"inputs of op {index}").get_by_role("button").press("Enter")
    expect(page.locator("#detail h3")).to_contain_text(f"op {feeder},")
    expect(page.get_by_role("group", name=f"users of op {feeder}")).to_contain_text(f"op {index}")


def test_the_table_is_searched_sorted_and_walked_by_keyboard(page, show):
    ops = show(DEMO)["programs"][0]["ops"]
    linears = [op for op in ops if op["type"] == "linear"]
    page.keyboard.press("/")
    page.keyboard.type("LINEAR")
    assert column(page, 1) == [str(op["index"]) for op in linears]
    page.get_by_role("columnheader", name="weights").get_by_role("button").press("Enter")
    linears.sort(key=lambda op: -op["weight_bytes"])
    assert column(page, 1) == [str(op["index"]) for op in linears]
    page.get_by_role("grid").press("ArrowDown")
    expect(page.locator("#detail h3")).to_contain_text(linears[1]["output"])
    page.get_by_role("searchbox").fill("no such op")
    expect(page.locator("#detail")).to_have_text("No op matches.")


def test_time_and_weights_are_grouped_by_module(page, show):
    show(DEMO)
    row = page.locator("#groups tr", has_text="layers_*_query")
    expect(row).to_contain_text("kB")
    row.get_by_role("button").click()
    assert column(page, 2).count("linear") == 2


def test_units_are_told_apart_without_colour_in_light_and_dark(page, show, tmp_path):
    show(chain(tmp_path / "m.mil", 4))
    stretches = page.locator(".timeline button")
    assert [s.get_attribute("aria-label")[:3] for s in stretches.all()] == ["ANE", "CPU"] * 2
    textures = stretches.evaluate_all("all => all.map(s => getComputedStyle(s).backgroundImage)")
    assert [texture != "none" for texture in textures] == [False, True] * 2
    for scheme, is_light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        paper, ink = red_of(page, "backgroundColor"), red_of(page, "color")
        assert (paper - ink if is_light else ink - paper) > 150


def test_the_page_does_not_grow_with_25000_ops(page, show, tmp_path):
    show(chain(tmp_path / "m.mil", 25000))
    page.get_by_role("grid").press("End")
    assert column(page, 3)[-1] == "v25000"
    assert page.locator("*").count() < 1000


def test_names_stay_text(page, show, tmp_path):
    name = "</script><img><!--@DATA@"
    model = chain(tmp_path / "<b>m.mil", 2)
    model.write_text(model.read_text().replace("conv(", "odd("))
    plan = {"chip": "m4", "ops": [{"output": "v1", "preferred": "ane"}]}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    show(model, "--plan", tmp_path / "plan.json")
    expect(page.locator("header")).to_contain_text("<b>m.mil")
    page.get_by_role("button", name="1 op", exact=True).click()
    assert column(page, 8)[0].startswith("differs: recorded on ANE")

    original = b"aten_diagonal_copy_default"
    (tmp_path / "m.pte").write_bytes(
        DEMO.read_bytes().replace(original, name.encode().ljust(len(original), b"_"))
    )
    show(tmp_path / "m.pte")
    page.get_by_role("searchbox").fill("band_part")
    expect(page.locator("#detail h3")).to_contain_text(name)
    assert page.locator("img, b").count() == 0


def test_a_comparison_switches_between_its_reports(page, show, tmp_path):
    show(DEMO, chain(tmp_path / "chain.mil", 2), "--device", "a16,m4")
    page.locator("#comparison").get_by_role("button").last.press("Enter")
    expect(page.locator("header")).to_contain_text("chain.mil on M4")
    assert column(page, 2) == ["conv", "tan"]


def test_a_report_displays_in_a_notebook(page, tmp_path):
    (tmp_path / "notebook.html").write_text(aneroid.check(DEMO)._repr_html_())
    page.goto((tmp_path / "notebook.html").as_uri())
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("error")


def test_the_page_of_a_compressed_model_draws_each_layer(page, tmp_path):
    names = [f"<b>{i}" for i in range(12)]
    model = torch.nn.Sequential(OrderedDict((name, torch.nn.Linear(64, 64)) for name in names))
    steps = [(torch.randn(8, 64),) for _ in range(2)]
    report = aneroid.compile(model, steps, tmp_path / "m.pte", weights="int8")
    (tmp_path / "m.html").write_text(report.html())
    page.goto((tmp_path / "m.html").as_uri())
    expect(page.locator("header")).to_contain_text("held out")
    expect(page.locator("#compression .bars span")).to_have_count(24)
    page.get_by_role("button", name="All 12").click()
    assert sorted(page.locator("#compression td code").all_inner_texts()) == sorted(names)
