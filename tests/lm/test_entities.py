"""Names are found whatever their case. The tagger here knows only words with one capital."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from privlab.lm import entities
from privlab.lm.casing import Recaser

PEOPLE = ["Mark", "Brown", "Wojciech", "O", "Neill"]
WORDS = ["[UNK]", "[PAD]", "the", "of", "is", "met", "in", "we", "stone", "Stone", "Polish", "Oslo"]
WORDS += [*PEOPLE, "mark", "brown", "NATO"]
RANKS = {word: rank for rank, word in enumerate(WORDS)}
LABELS = ["O", "I-PER", "B-LOC", "B-MISC", "B-ORG"]
KNOWN = dict.fromkeys(PEOPLE, 1) | {"Oslo": 2, "Polish": 3, "NATO": 4}


class Lookup(torch.nn.Module):
    config = SimpleNamespace(id2label=LABELS)

    def forward(self, input_ids, **_):
        labels = torch.tensor([KNOWN.get(word, 0) for word in WORDS])[input_ids]
        return SimpleNamespace(logits=torch.nn.functional.one_hot(labels, len(LABELS)))


@pytest.fixture(scope="module")
def model():
    backend = Tokenizer(models.WordPiece(RANKS, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")
    return SimpleNamespace(network=Lookup(), tokenizer=tokenizer, device="cpu")


@pytest.mark.parametrize(
    "text",
    [
        "We met Mark Brown in Oslo. Wojciech is Polish.",
        "We met MARK BROWN in OSLO. WOJCIECH is POLISH.",
        "We met Mark BROWN in Oslo. Wojciech is Polish.",
        "WE MET MARK BROWN IN OSLO. WOJCIECH IS POLISH.",
        "we met mark brown in oslo. wojciech is polish.",
        "We met mark brown in oslo. wojciech is Polish.",
    ],
)
def test_the_same_values_are_found_in_any_case(model, text):
    found = [(7, 17, "name"), (21, 25, "location"), (27, 35, "name"), (39, 45, "race")]
    assert entities.find_pii(model, [text, ""]) == [found, []]


def test_what_is_found_as_written_stays_found(model):
    assert entities.find(model, ["NATO met BROWN"]) == [[(0, 4, "ORG"), (9, 14, "PER")]]


@pytest.mark.parametrize(
    "text", ["The brown stone left a mark.", "I didn't polish it.", "She takes salbutamol."]
)
def test_ordinary_text_is_not_recased(text):
    ranks = RANKS | dict.fromkeys(["left", "didn", "it", "takes"], 99)
    assert Recaser(ranks)(text) == text


def test_recasing_moves_no_position():
    text = "İLKİN O'NEILL'S STRAßE met ßeta ǆungla"
    recased = Recaser(RANKS)(text)
    assert len(recased) == len(text)
    assert recased.startswith("İlkin O'Neill's")
