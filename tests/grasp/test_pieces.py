from hypothesis import given
from hypothesis import strategies as st

from privlab.grasp.pieces import content_words, cut, cut_a_sentence, substituted


@given(st.text("ab .,\n\r한", max_size=60), st.integers(1, 12))
def test_pieces_fit_and_lose_nothing(text, most):
    places = cut(text, lambda piece: len(piece) <= most)
    pieces = [text[start:end] for start, end in places]
    assert all(0 < len(piece) <= most and "\n" not in piece for piece in pieces)
    assert substituted(text, places, pieces) == text
    assert not substituted(text, places, [""] * len(places)).strip()


def test_pieces_end_with_sentences_where_they_can():
    text = "One, two. Three four five six seven."
    found = [text[a:b] for a, b in cut(text, lambda piece: len(piece) < 30)]
    assert found == ["One, two.", "Three four five six seven."]


def test_a_cut_between_sentences_is_no_fault():
    text = 'One, "two." Three four.\nFive'
    assert not cut_a_sentence(text, [(0, 11), (12, 23), (24, 28)])
    assert cut_a_sentence(text, [(0, 4), (5, 28)])


def test_a_contraction_is_no_content_word_even_without_its_apostrophe():
    text = "im sure I've paid rent, but I dont and can’t recall"
    assert [text[a:b] for a, b in content_words(text)] == ["sure", "paid", "rent", "recall"]
