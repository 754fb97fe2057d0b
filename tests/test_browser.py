"""The widgets in JupyterLab, and the report, in Chromium."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from playwright.sync_api import expect, sync_playwright

from privlab.suite import results, studies

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="no chromium is on PATH"),
]
PATIENCE = 300_000  # milliseconds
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
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        yield page
        browser.close()


def run_through(page, address, call):
    """Run a notebook as far as the cell that holds `call`, and return that cell."""
    page.goto(address)
    page.wait_for_function(f"{NOTEBOOK}?.sessionContext?.session?.kernel?.status === 'idle'")
    return go_to(page, call, run=True)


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


def test_the_explorer_redraws_when_its_controls_move(lab, page, smoke_copy, tmp_path):
    notebook = smoke_copy(studies.find("counterfactuals").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "explorer.widget(")
    sentences, plot = cell.get_by_text("The model would say"), cell.locator("img")
    expect(sentences).to_have_count(4, timeout=PATIENCE)
    before = plot.get_attribute("src")

    cell.locator(".noUi-handle").first.press("ArrowLeft")  # k
    expect(sentences).to_have_count(3, timeout=PATIENCE)
    plot.wait_for()
    assert plot.get_attribute("src") != before

    for name in ("age", "hours_per_week", "workclass", "education", "occupation"):
        cell.get_by_role("checkbox", name=name, exact=True).check()
    expect(cell).to_contain_text("let no feature change", timeout=PATIENCE)
    expect(sentences).to_have_count(0)


ODD_COLUMNS = """
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from privlab.counterfactuals import Explainer
from privlab.studies.counterfactuals import evaluation, explorer
from privlab.suite import viz

viz.use_style()
table = pd.DataFrame({"<i>pay</i> $x^$": range(20)})
model = DecisionTreeClassifier().fit(table, ["no"] * 10 + ["$yes$"] * 10)
evaluator = evaluation.Evaluator(model, table, table.head(3), {})
explorer.Explorer(Explainer(model, table), evaluator).widget(2)
"""


def test_a_columns_name_stays_text_in_the_controls(lab, page, tmp_path):
    notebook = nbformat.read(studies.start_page(), as_version=4)
    notebook.cells = [new_code_cell(ODD_COLUMNS), new_markdown_cell("Then $y^2$.")]
    nbformat.write(notebook, tmp_path / "odd.ipynb")
    cell = run_through(page, lab.format("odd.ipynb"), ".widget(")
    expect(cell).to_contain_text("say $yes$ if <i>pay</i> $x^$ were", timeout=PATIENCE)
    expect(page.locator("mjx-container")).to_have_count(1, timeout=PATIENCE)  # MathJax has run
    expect(cell.locator("label").get_by_text("<i>pay</i> $x^$")).to_have_count(2)


def test_unlearning_replays_round_by_round(lab, page, smoke_copy, tmp_path):
    notebook = smoke_copy(studies.find("cipo").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "explorer.widget(")
    expect(cell).to_contain_text("cipo, round 3", timeout=PATIENCE)
    before = cell.locator("img").get_attribute("src")

    cell.locator(".noUi-handle").press("ArrowLeft")
    expect(cell).to_contain_text("cipo, round 2", timeout=PATIENCE)
    expect(cell.locator("img")).not_to_have_attribute("src", before, timeout=PATIENCE)
    cell.get_by_role("combobox").last.select_option("npo")
    expect(cell).to_contain_text("npo, round 2", timeout=PATIENCE)


def test_the_budget_planner_and_the_reward_explorer_follow_their_controls(
    lab, page, smoke_copy, tmp_path
):
    notebook = smoke_copy(studies.find("privmedchat").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "planner.widget(")
    total = cell.get_by_text("records, ε =")
    expect(total).to_contain_text(re.compile(r"ε = (6\.9|7\.0)"), timeout=PATIENCE)
    cell.locator(".noUi-handle").first.press("End")
    expect(total).to_contain_text("1,000,000 records, ε = 0.", timeout=PATIENCE)
    expect(cell).to_contain_text("too large for so many")

    cell = go_to(page, "explorer.widget(")
    patient = cell.locator(".widget-interact").get_by_text("Patient:")
    before = patient.inner_text()
    cell.locator(".noUi-handle").press("ArrowLeft")
    expect(cell).to_contain_text("hacked, at 75%", timeout=PATIENCE)
    cell.get_by_role("combobox").select_option(index=2)
    expect(patient).not_to_have_text(before, timeout=PATIENCE)


def test_the_circuit_explorer_redraws_for_each_control(lab, page, smoke_copy, tmp_path):
    notebook = smoke_copy(studies.find("patch").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "explorer.widget(")
    picture = cell.locator("img.widget-image")
    picture.wait_for()

    def button(name):
        return cell.get_by_role("button", name=name, exact=True)

    def pixels():
        read = "async image => [...new Uint8Array(await (await fetch(image.src)).arrayBuffer())]"
        return bytes(picture.evaluate(read))

    seen = {pixels()}
    moves = [button(name).click for name in ("race", "99", "mean", "guarded")]
    for move in [*moves, lambda: cell.get_by_role("combobox").select_option("2.3")]:
        before = picture.get_attribute("src")
        move()
        expect(picture).not_to_have_attribute("src", before, timeout=PATIENCE)
        seen.add(pixels())
    assert len(seen) == 6
    expect(button("99")).to_be_disabled()


def test_the_reward_explorer_reranks_and_the_box_rewrites(lab, page, smoke_copy, tmp_path):
    notebook = smoke_copy(studies.find("grasp").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "box.widget(")
    cell.locator(".widget-textarea textarea").fill("<i>Hello</i> from $x^$ Osaka")
    cell.get_by_role("button", name="Rewrite").click()
    expect(cell).to_contain_text("round 1", timeout=PATIENCE)
    expect(cell.locator("table")).to_contain_text("<i>Hello</i> from $x^$ Osaka")

    cell = go_to(page, "explorer.widget(")
    cell.get_by_role("combobox").select_option("cheats")
    expect(cell).to_contain_text("too short", timeout=PATIENCE)
    cell.locator(".noUi-handle").nth(2).press("Home")  # the band's lower end
    expect(cell).not_to_contain_text("too short", timeout=PATIENCE)


def test_the_chooser_follows_the_threats_and_the_needs(lab, page, smoke_copy, tmp_path):
    notebook = smoke_copy(studies.find("compare").notebook, tmp_path)
    cell = run_through(page, lab.format(notebook.name), "chooser.widget(")
    advice = cell.get_by_text(re.compile("Least risk:|Nothing that meets"))
    expect(advice).to_contain_text("retrained", timeout=PATIENCE)
    cell.get_by_role("checkbox", name="we can train again").uncheck()
    expect(advice).not_to_contain_text("retrained", timeout=PATIENCE)
    for threat in range(5):
        cell.locator(".noUi-handle").nth(threat).press("Home")
    expect(cell).to_contain_text("Give some weight", timeout=PATIENCE)


def test_the_start_pages_four_widgets_are_live(lab, page, tmp_path):
    shutil.copy(studies.start_page(), tmp_path)
    cell = run_through(page, lab.format(studies.start_page().name), "planner.widget(")
    cell.locator(".noUi-handle").first.press("End")
    expect(cell).to_contain_text("1,000,000 records, ε = 0.", timeout=PATIENCE)

    cell = go_to(page, "circuits.widget(")
    picture = cell.locator("img.widget-image")
    before = picture.get_attribute("src")
    cell.get_by_role("button", name="race", exact=True).click()
    expect(picture).not_to_have_attribute("src", before, timeout=PATIENCE)

    cell = go_to(page, "rewards.widget(")
    cell.get_by_role("combobox").select_option("cheats")
    expect(cell).to_contain_text("too short", timeout=PATIENCE)

    cell = go_to(page, "unlearning.widget(")
    cell.get_by_role("combobox").last.select_option("answer_idk")
    expect(cell).to_contain_text("answer_idk, round 5", timeout=PATIENCE)


@pytest.mark.parametrize("width", [1300, 380])
def test_the_report_of_the_references_fits_the_screen_and_needs_no_network(
    page, privlab, tmp_path, width
):
    assert privlab("report", tmp_path, "--reference").returncode == 0
    asked = []
    page.unroute_all()
    page.context.set_offline(True)
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "index.html").as_uri())
    claims = [claim for s in studies.STUDIES for claim in results.reference(s.name)["claims"]]
    expect(page.locator(".claims tbody tr")).to_have_count(len(claims))
    shown = sum(len(study.key_figures) for study in studies.STUDIES)
    expect(page.locator("img:visible")).to_have_count(shown)
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.locator("a[href='cipo/notebook.html']").click()
    expect(page.locator("math[display=block]").first).to_be_visible()
    assert set(asked) <= {"file", "data"}
