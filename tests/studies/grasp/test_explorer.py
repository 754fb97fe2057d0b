from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from privlab.grasp import Anonymizer, Reward
from privlab.studies.grasp import diagnostics, explorer

STORED = Path(__file__).parents[2] / "stored" / "format-1" / "anonymizer"


def test_what_went_is_struck_out_and_what_came_is_underlined():
    gone, new = f'<del style="{explorer.GONE}">', f'<ins style="{explorer.NEW}">'
    found = explorer.marked("I like cows a lot", "I like things a")
    assert found == f"I like {gone}cows</del> {new}things</ins> a {gone}lot</del>"


@pytest.mark.slow
def test_the_explorers_show_typed_markup_as_text():
    anonymizer, text = Anonymizer.load(STORED, "cpu"), "<script>cows</script> & more"
    group = diagnostics.scored(anonymizer.roles, anonymizer.frozen, [text] * 2, [text, "<b>things"])
    for page in (
        explorer.box(anonymizer, 2, [explorer.rewritten(anonymizer, text, 2)]).still(),
        explorer.rewards({"g": group}, Reward()).still(),
    ):
        shown = BeautifulSoup(page, "html.parser")
        assert "<script>cows</script>" in shown.get_text()
        assert not shown.select("script, td ins b")
