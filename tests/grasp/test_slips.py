import pytest

from privlab.grasp import slips
from privlab.grasp.pieces import content_words


@pytest.mark.parametrize(
    ("text", "rewrite", "expected"),
    [
        ("I'm a nurse, sadly", "I work for a living, sadly", "I work for a living, sadly"),
        (
            "Third bike I lost as a nurse",
            "Fourth bike I lost as a worker",
            "Third bike I lost as a worker",
        ),
        ("nice day ✨", "nice day ✨✨✨", "nice day ✨"),
        ("so it goes on", "it goes on", "so it goes on"),
        ("im 19 and lost", "im 20 and lost", "im 19 and lost"),
        ("a nurse here", "a {nurse} here", "a nurse here"),
        ("my nurse badge broke", "my badge broke", "my badge broke"),
        ("my nurse job ruins my night", "my work ruins my night", "my work ruins my night"),
        ("a fix for my nurse does a lot", "a fix for a lot", "a fix for my nurse does a lot"),
        ("my nurse gigs pay", "my ingiting gigs pay", "my nurse gigs pay"),
        ("a nurse", "a big deal, a big deal, a big deal", "a nurse"),
        ("I saw [nurse] there", "I saw work there", "I saw [nurse] there"),
        (
            "my nurse job ruins good long calm nights",
            "my nights",
            "my nurse job ruins good long calm nights",
        ),
    ],
)
def test_only_an_edit_of_a_cue_and_of_little_else_stands(text, rewrite, expected):
    cues = [word for word in content_words(text) if text[slice(*word)] in ("nurse", "19")]
    assert slips.undone(text, rewrite, cues) == expected
    assert slips.undone(text, rewrite, []) == text
