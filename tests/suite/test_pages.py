import nbclient
import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from privlab.suite import pages, report
from privlab.suite.results import write


def test_the_report_keeps_users_text_as_text(tmp_path, results):
    results["parameters"]["data"] = results["claims"][0]["measured"] = "<b>pay</b>.csv"
    write(tmp_path / "counterfactuals", results)
    page = report.write(tmp_path).read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("&lt;b&gt;pay") == 3
    assert "reproduced" in page


def test_the_report_says_when_a_study_did_not_finish(tmp_path):
    (tmp_path / "counterfactuals").mkdir()
    nbformat.write(new_notebook(), tmp_path / "counterfactuals" / "notebook.ipynb")
    assert "did not finish" in report.write(tmp_path).read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_notebooks_page_shows_equations_without_a_network(tmp_path):
    notebook = new_notebook(cells=[new_markdown_cell("Let $x_1 = c^*$, and `$HOME` or `$PATH`.")])
    pages.write_notebook(notebook, tmp_path / "n.html", "Title")
    page = (tmp_path / "n.html").read_text(encoding="utf-8")
    assert page.count("<math") == 1
    assert "<code>$HOME</code>" in page
    assert "<script" not in page


def test_a_figures_caption_describes_it_and_stays_text(tmp_path):
    described = {"image/png": {"alt": 'a "<b>" < c'}}
    figure = new_output("display_data", {"image/png": "AAAA"}, metadata=described)
    pages.write_notebook(new_notebook(cells=[new_code_cell(outputs=[figure])]), tmp_path / "n", "T")
    page = BeautifulSoup((tmp_path / "n").read_text(encoding="utf-8"), "html.parser")
    assert [image["alt"] for image in page.select("img")] == ['a "<b>" < c']


@pytest.mark.slow
def test_a_live_widget_leaves_a_still_for_readers_with_no_kernel():
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [
        nbformat.v4.new_code_cell(
            "import ipywidgets, pandas\n"
            "from privlab.suite.teaching import live\n"
            "live(ipywidgets.IntSlider(), lambda: display(pandas.DataFrame({'at rest': [3]})))"
        )
    ]
    (shown,) = pages.without_widgets(nbclient.execute(notebook)).cells[0].outputs
    assert "<th>at rest</th>" in shown.data["text/html"]
