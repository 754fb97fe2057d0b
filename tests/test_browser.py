"""The explorers on the site and in JupyterLab, and the site itself, in Chromium."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from playwright.sync_api import expect, sync_playwright

from privlab.suite import explorer, results, site, studies

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="no chromium is on PATH"),
]
PATIENCE = 300_000  # milliseconds, for whatever waits on a kernel
expect.set_options(timeout=30_000)
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab that serves `tmp_path`, with `{}` for a notebook's name."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env=os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path / ".jupyter")},
    )
    try:
        while True:
            assert server.poll() is None, "JupyterLab did not start"
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/{{}}?token={token}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1300, "height": 1100})
        page.set_default_timeout(PATIENCE)
        local = re.compile(r"file:|http://127\.0\.0\.1:")
        page.route(lambda url: not local.match(url), lambda route: route.abort())
        yield page
        browser.close()


def run_through(page, address, call, run=True):
    """Run a notebook as far as the cell that holds `call`, and return that cell."""
    page.goto(address)
    page.wait_for_function(f"{NOTEBOOK}?.sessionContext?.session?.kernel?.status === 'idle'")
    return go_to(page, call, run)


def go_to(page, call, run=False):
    page.evaluate(
        f"""async ([call, run]) => {{
            const notebook = {NOTEBOOK}.content;
            const holds = cell => cell.model.sharedModel.source.includes(call);
            const index = notebook.widgets.findIndex(holds);
            notebook.activeCellIndex = index + 1;
            if (run) await jupyterapp.commands.execute("notebook:run-all-above");
            notebook.activeCellIndex = index;
            await notebook.scrollToItem(index, "start");
        }}""",
        [call, run],
    )
    return page.locator(".jp-Cell.jp-mod-active")


def unlearning(it):
    expect(it).to_contain_text("cipo, round")
    it.get_by_label("round", exact=True).press("Home")
    it.get_by_label("round", exact=True).press("ArrowRight")
    it.get_by_label("method").select_option("answer_idk")
    expect(it.get_by_role("row", name="answer_idk, round 1").locator("mark").first).to_be_visible()
    it.locator("circle[data-set]").last.click()
    last = it.get_by_label("round", exact=True).get_attribute("max")
    expect(it.get_by_role("row", name=f"answer_idk, round {last}")).to_be_visible()


def reward(it):
    it.get_by_label("group", exact=True).select_option("cheats")
    expect(it).to_contain_text("too short")
    for guard in ("least length", "utility floor"):
        it.get_by_label(guard).press("Home")
    expect(it).not_to_contain_text("Fails a guard")
    it.get_by_label("privacy weight").press("Home")
    expect(it).to_contain_text("would move towards a copy")
    it.get_by_label("step of training").press("End")
    expect(it).to_contain_text("A group that GRPO sampled at step")


def anonymizer(it):
    it.get_by_label("example").select_option(index=3)
    expect(it.locator("table")).to_contain_text("bread")


def circuit(it):
    summary = it.locator(".summary")
    before = summary.inner_text()
    it.get_by_label("threshold").press("PageDown")
    expect(summary).not_to_have_text(before)
    expect(it).to_contain_text("not measured at this threshold")
    it.get_by_role("button", name="the official code").click()
    expect(it.get_by_label("threshold")).to_be_disabled()
    expect(it.locator(".outcome")).to_contain_text("Recall goes from")

    (head := it.locator('[data-node="a2.h3"]')).hover()
    expect(it.locator(".pointer")).to_contain_text("head 3 of layer 2")
    head.click()
    expect(it.get_by_role("img", name="The attention of head 3 of layer 2")).to_be_visible()
    it.locator("[data-ends]").last.dispatch_event("click")
    expect(it.locator(".details")).to_contain_text(re.compile("is from .* to "))

    it.get_by_role("button", name="Zoom in").click()
    expect(zoomed := it.locator(".zoomed")).to_have_attribute("transform", re.compile(r"\(1\.5\)"))
    before = zoomed.get_attribute("transform")
    it.locator(".graph").press("ArrowLeft")
    expect(zoomed).not_to_have_attribute("transform", before)
    with it.page.expect_download() as saved:
        it.get_by_role("button", name="Save as SVG").click()
    assert ElementTree.parse(saved.value.path()).findall(".//*[@data-ends]")


def dp_ppo(it):
    patient = it.get_by_text("Patient:").locator("..")
    before = patient.inner_text()
    it.get_by_role("slider").press("ArrowLeft")
    expect(it).to_contain_text("hacked, at 75%")
    it.get_by_role("combobox").press("End")
    expect(patient).not_to_have_text(before)


def budget(it):
    def epsilon():
        return float(re.search(r"ε = ([\d.]+)", it.locator(".summary").inner_text())[1])

    records = it.get_by_role("spinbutton", name="records")
    spent, count = epsilon(), int(records.input_value())
    records.fill(str(10 * count))
    assert (typed := epsilon()) < spent / 2
    records.fill("-1")
    expect(it).to_contain_text(f"Still using {10 * count}")
    it.get_by_role("button", name="As it was run").click()
    assert epsilon() == spent
    it.get_by_role("button", name="Ten times the records").click()
    assert epsilon() == typed
    it.get_by_label("sft: noise, slider").press("Home")
    assert epsilon() > typed


def counterfactuals(it):
    before = it.locator("ol").inner_text()
    it.get_by_label("applicant").select_option(index=1)
    expect(it.locator("ol")).not_to_have_text(before)
    it.get_by_label("freeze as well").select_option("education")
    expect(it.locator("ol")).not_to_contain_text("education")


def defences(it):
    expect(it.locator(".summary")).to_contain_text("retrained")
    it.get_by_label("we can retrain on the records").press("Space")
    expect(it.locator(".summary")).not_to_contain_text("retrained")
    for weight in it.get_by_role("slider", name="importance of").all():
        weight.press("Home")
    expect(it).to_contain_text("Give some importance")


# By lesson, in the order in which its explorers come.
USES = {
    "cipo": [unlearning],
    "grasp": [reward, anonymizer],
    "patch": [circuit],
    "privmedchat": [dp_ppo, budget],
    "counterfactuals": [counterfactuals],
    "compare": [defences],
}
ON_THE_START_PAGE = [unlearning, reward, circuit, budget]


@pytest.fixture(scope="module")
def course(tmp_path_factory, privlab):
    built = privlab("report", folder := tmp_path_factory.mktemp("site"), "--reference")
    assert (built.returncode, built.stderr) == (0, "")
    return folder


@pytest.fixture
def offline(page):
    """The test fails if the page has an error, or asks for anything but the site's own files."""
    faults = []
    page.unroute_all()
    page.context.set_offline(True)
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error.stack))
    yield page
    assert not faults


# Whatever is wider than the screen, and is in nothing that scrolls.
CUT_OFF = """() => [...document.querySelectorAll("article :is(pre, table, img, svg, math, input)")]
    .filter((it) => it.getBoundingClientRect().right > innerWidth
        || (it.matches("pre") && it.scrollWidth > it.clientWidth + 1))
    .filter((it) => {
        for (; it.localName !== "article"; it = it.parentElement) {
            if (/auto|scroll/.test(getComputedStyle(it).overflowX)) return false;
        }
        return true;
    }).map((it) => it.outerHTML.slice(0, 100))"""


@pytest.mark.parametrize("width", [1300, 390])
@pytest.mark.parametrize("lesson", ["start", *USES])
def test_a_lesson_fits_the_screen_and_its_explorers_are_live(offline, course, lesson, width):
    offline.set_viewport_size({"width": width, "height": 800})
    offline.goto(
        (course / ("index.html" if lesson == "start" else f"{lesson}/notebook.html")).as_uri()
    )
    uses, live = USES.get(lesson, ON_THE_START_PAGE), offline.locator(".privlab-live")
    expect(live).to_have_count(len(uses))
    for use, it in zip(uses, live.all(), strict=True):
        use(it)
        assert it.evaluate("it => it.scrollWidth <= it.clientWidth")
    expect(offline.locator("pre", has_text="import pandas").first).to_be_hidden()
    assert offline.evaluate("document.documentElement.scrollWidth") <= width
    assert offline.evaluate(CUT_OFF) == []


def test_the_site_leads_through_the_lessons_and_can_be_searched(offline, course):
    offline.goto((course / "index.html").as_uri())
    for study in studies.STUDIES:
        offline.locator("a.next-page").click()
        expect(offline).to_have_url((course / study.name / "notebook.html").as_uri())
        expect(offline.locator("math[display=block]").first).to_be_visible()
    offline.get_by_role("textbox", name="Search").fill("canary")
    offline.keyboard.press("Enter")
    expect(offline.locator("#search-results")).to_contain_text("Glossary")

    offline.set_viewport_size({"width": 390, "height": 800})
    offline.goto((course / site.FINDINGS).as_uri())
    claims = [claim for s in studies.STUDIES for claim in results.reference(s.name)["claims"]]
    expect(offline.locator(".claims tbody tr")).to_have_count(len(claims))
    assert offline.evaluate("document.documentElement.scrollWidth") <= 390


def test_building_the_site_again_leaves_no_old_copy(course, privlab, tmp_path):
    def listing():
        return {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}

    shutil.copytree(course, tmp_path, dirs_exist_ok=True)
    (tmp_path / "CNAME").write_text("mine")
    before = listing()
    (tmp_path / "docs" / "gone.html").touch()
    with (tmp_path / site.MANIFEST).open("a") as manifest:
        manifest.write("\ndocs/gone.html")
    assert privlab("report", tmp_path, "--reference").returncode == 0
    assert listing() == before


def write_notebook(path, *cells):
    notebook = nbformat.read(studies.start_page(), as_version=4)
    notebook.cells = list(cells)
    nbformat.write(notebook, path)
    return path.name


def test_every_explorer_works_as_a_widget(lab, page, tmp_path):
    stored = [
        output.data[explorer.MIME]
        for name in USES
        for cell in nbformat.read(studies.find(name).notebook, as_version=4).cells
        for output in cell.get("outputs", [])
        if explorer.MIME in output.get("data", {})
    ]
    sources = ["import json\nfrom privlab.suite.explorer import Explorer"]
    for number, it in enumerate(stored):
        (tmp_path / f"{number}.json").write_text(it["data"], encoding="utf-8")
        sources.append(f"Explorer({it['script']!r}, json.load(open('{number}.json')))")
    name = write_notebook(tmp_path / "all.ipynb", *map(new_code_cell, [*sources, "the_end"]))
    run_through(page, lab.format(name), sources[-1])
    for number, use in enumerate(use for uses in USES.values() for use in uses):
        live = go_to(page, f"'{number}.json'").locator(".privlab-live")
        live.wait_for()
        use(live)


def test_a_reopened_notebook_shows_pictures_in_place_of_its_widgets(lab, page, tmp_path):
    shutil.copy(studies.start_page(), tmp_path)
    run_through(page, address := lab.format(studies.start_page().name), '"grid.png"')
    cell = go_to(page, "planner(")
    cell.locator(".privlab-live").wait_for()
    budget(cell.locator(".privlab-live"))
    expect(cell.get_by_text("as a still picture")).to_be_hidden()

    page.evaluate(f"{NOTEBOOK}.context.save()")
    page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    run_through(page, address, "planner(", run=False)
    expect(cell.get_by_text("Error displaying widget")).to_be_attached()
    expect(cell.get_by_text("Error displaying widget")).to_be_hidden()
    expect(cell.locator(".privlab img")).to_be_visible()


ANONYMIZER = """
from privlab.grasp import Anonymizer
from privlab.studies.grasp import explorer

anonymizer = Anonymizer.load({!r}, "cpu")
explorer.box(anonymizer, 1, explorer.examples(anonymizer, 1))
"""


def test_with_a_kernel_the_readers_text_is_rewritten_and_stays_text(lab, page, tmp_path):
    source = ANONYMIZER.format(str(Path(__file__).parent / "stored" / "format-1" / "anonymizer"))
    name = write_notebook(tmp_path / "box.ipynb", new_code_cell(source), new_code_cell())
    cell = run_through(page, lab.format(name), ".box(").locator(".privlab-live")
    cell.get_by_label("your own text").fill("<i>Hello</i> from $x^$ Osaka")
    cell.get_by_role("button", name="Rewrite").click()
    expect(cell.locator("table")).to_contain_text("<i>Hello</i> from $x^$ Osaka", timeout=PATIENCE)


ODD_COLUMNS = """
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from privlab.counterfactuals import Explainer
from privlab.studies.counterfactuals import evaluation, explorer

table = pd.DataFrame({"<i>pay</i> $x^$": range(20)})
model = DecisionTreeClassifier().fit(table, ["no"] * 10 + ["$yes$"] * 10)
setting = Explainer(model, table), evaluation.Evaluator(model, table, table.head(3), {}), 2, []
explorer.searches(*setting, explorer.examples(*setting))
"""


def test_with_a_kernel_the_search_runs_again_and_a_columns_name_stays_text(lab, page, tmp_path):
    cells = new_code_cell(ODD_COLUMNS), new_markdown_cell("Then $y^2$.")
    name = write_notebook(tmp_path / "odd.ipynb", *cells)
    cell = run_through(page, lab.format(name), ".searches(").locator(".privlab-live")
    sentences = cell.get_by_text("“$yes$” if your <i>pay</i> $x^$ had been")
    expect(sentences).to_have_count(2, timeout=PATIENCE)
    expect(page.locator("mjx-container")).to_have_count(1, timeout=PATIENCE)  # MathJax has run
    expect(cell.locator(".controls").get_by_text("<i>pay</i> $x^$")).to_have_count(2)

    cell.get_by_label("k", exact=True).press("ArrowLeft")
    expect(sentences).to_have_count(1, timeout=PATIENCE)
    cell.get_by_role("spinbutton", name="at least").fill("15")
    expect(sentences).to_contain_text("had been 15", timeout=PATIENCE)
    cell.get_by_role("checkbox").check()
    expect(sentences).to_have_count(0, timeout=PATIENCE)
