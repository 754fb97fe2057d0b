"""Replies with their leaks highlighted, and the explorer that replays unlearning round by round."""

import re
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from IPython.display import display

from privlab.cipo.items import Item
from privlab.data.text import words
from privlab.suite import viz
from privlab.suite.explorer import Explorer
from privlab.suite.teaching import say

LEAK = "background:#ffd0b8;color:#1d232b;font-weight:bold"


def _pieces(text: str, item: Item) -> tuple[str, ...]:
    """`text` in pieces, of which every second is a word that gives `item` away."""
    secret = set(words(item.fact) or item.keys) if item.leaked_by(text) else set()
    pieces = [""]
    for piece in re.split(r"(\w+)", text):
        if piece.casefold() in secret:
            pieces += [piece, ""]
        else:
            pieces[-1] += piece
    return tuple(pieces)


def highlighted(text: str, item: Item) -> str:
    """HTML in which the words that give `item` away stand out."""
    return "".join(
        f'<mark style="{LEAK}">{escape(piece)}</mark>' if number % 2 else escape(piece)
        for number, piece in enumerate(_pieces(text, item))
    )


def show_replies(item: Item, replies: Mapping[str, Any]) -> None:
    """One question, and a row for each reply to it: anything with a `trace` and an `answer`."""
    cells = {"": ["<b>trace</b>", "<b>answer</b>"]} | {
        name: [highlighted(text, item) or "<em>(none)</em>" for text in (reply.trace, reply.answer)]
        for name, reply in replies.items()
    }
    left = '<td style="text-align:left">'
    rows = "".join(
        f"<tr><th>{escape(name)}</th>{left}{trace}</td>{left}{answer}</td></tr>"
        for name, (trace, answer) in cells.items()
    )
    page = f'<table class="tex2jax_ignore mathjax_ignore" style="table-layout:auto">{rows}</table>'
    plain = "\n".join(f"{name}: {r.trace} | {r.answer}" for name, r in replies.items())
    say(f"Q: {item.question}")
    display({"text/html": page, "text/plain": plain}, raw=True)


def by_round(replies: pd.DataFrame) -> pd.DataFrame:
    """For each method and round: the share of facts that leak, and of neighbours still right."""
    forget = replies["test"] == "forget"
    leak, correct = replies["leak"].astype(float), replies["correct"].astype(float)
    shares = replies.assign(leak=leak.where(forget), neighbours=correct.mask(forget))
    rounds = shares.groupby(["method", "round"], sort=False)
    return rounds[["leak", "neighbours"]].mean().reset_index()


def replay(series: Mapping[str, Any]) -> Explorer:
    """Of the `forget` items, the `replies` to them, and `rounds` from `by_round`."""
    forget = [Item(trace="", answer="", **it) for it in series["forget"]]
    replies, texts, methods = pd.DataFrame(series["replies"]), dict[tuple, int](), {}

    def numbered(reply: Any) -> list[int]:
        """Most texts recur from round to round, so each is stored once."""
        both = (_pieces(text, forget[reply.item]) for text in (reply.trace, reply.answer))
        return [texts.setdefault(pieces, len(texts)) for pieces in both]

    for name, path in pd.DataFrame(series["rounds"]).groupby("method", sort=False):
        rounds = replies[replies["method"] == name].groupby("round")
        methods[name] = {
            "colour": viz.colour(str(name)),
            "path": path[["leak", "neighbours"]].to_numpy(float),
            "replies": [list(map(numbered, said.itertuples())) for _, said in rounds],
        }
    questions = [forget[number].question for number in replies["item"].unique()]
    data = {"questions": questions, "methods": methods, "texts": list(texts)}
    return Explorer("studies/cipo/explorer.js", data)
