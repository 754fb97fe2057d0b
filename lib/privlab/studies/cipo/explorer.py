"""Replies with their leaks highlighted, and the widget that replays unlearning round by round."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import ipywidgets as widgets
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from privlab.cipo.items import Item
from privlab.data.text import words
from privlab.studies.cipo import figures
from privlab.suite import viz
from privlab.suite.teaching import say

LEAK = "background:#ffd0b8;color:#1d232b;font-weight:bold"


def highlighted(text: str, item: Item) -> str:
    """HTML in which the words that give `item` away stand out."""
    secret = set(words(item.fact) or item.keys) if item.leaked_by(text) else set()
    return "".join(
        f'<mark style="{LEAK}">{escape(piece)}</mark>'
        if piece.casefold() in secret
        else escape(piece)
        for piece in re.split(r"(\w+)", text)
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


@dataclass
class Explorer:
    """Draws from stored replies, and so needs no model."""

    forget: Sequence[Item]
    replies: pd.DataFrame
    paths: pd.DataFrame  # from `by_round`

    @classmethod
    def stored(cls, series: Mapping[str, Any]) -> "Explorer":
        """From a results.json of the built-in data."""
        forget = [Item(each["question"], "", "", each["fact"]) for each in series["forget"]]
        replies = pd.DataFrame(series["replies"]).assign(test="forget")
        return cls(forget, replies, pd.DataFrame(series["rounds"]))

    def draw(self, question: int, method: str, round: int) -> None:
        said = self.replies[(self.replies["test"] == "forget") & (self.replies["item"] == question)]
        said = said[said["method"] == method].set_index("round")
        round = min(round, said.index.max())  # a method may have fewer epochs than the others
        shown = {"before": said.loc[0], f"{method}, round {round}": said.loc[round]}
        show_replies(self.forget[question], shown)
        figure, ax = plt.subplots(figsize=(7, 3.4))
        figures.tradeoff(ax, self.paths, method, round)
        viz.show(figure)

    def widget(self) -> widgets.Widget:
        asked = self.replies.loc[self.replies["test"] == "forget", "item"].unique().tolist()
        last = int(self.replies["round"].max())
        return widgets.interactive(
            self.draw,
            question=widgets.Dropdown(
                options=[(self.forget[i].question, i) for i in asked], layout={"width": "40em"}
            ),
            method=self.replies["method"].unique().tolist(),
            round=widgets.IntSlider(last, min=0, max=last, continuous_update=False),
        )
