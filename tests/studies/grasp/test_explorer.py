from pathlib import Path

import pytest

from privlab.grasp import Anonymizer, Reward
from privlab.studies.grasp import evaluation, explorer

STORED = Path(__file__).parents[2] / "stored" / "format-1" / "anonymizer"


def test_what_went_is_struck_out_and_what_came_is_underlined():
    gone, new = f'<del style="{explorer.GONE}">', f'<ins style="{explorer.NEW}">'
    found = explorer.marked("I like cows a lot", "I like things a")
    assert found == f"I like {gone}cows</del> {new}things</ins> a {gone}lot</del>"


@pytest.mark.slow
def test_the_widgets_show_typed_markup_as_text():
    anonymizer, text = Anonymizer.load(STORED, "cpu"), "<script>cows</script> & more"
    group = evaluation.scored(anonymizer.roles, anonymizer.frozen, [text] * 2, [text, "<b>things"])
    for page in (
        explorer.Box(anonymizer, 2).page(text),
        explorer.RewardExplorer({"g": group}).page("g", Reward()),
    ):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<b>" not in page
