"""An anonymizer's folder. Format 2 adds the adversary's cue marks, and the second opinion."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from privlab import lm
from privlab.errors import InputError
from privlab.grasp.probe import Probe, load_encoder
from privlab.grasp.reward import Reward
from privlab.grasp.roles import Roles

FORMAT, FILE, PROBE = 2, "anonymizer.json", "second_opinion"
WORDS = ("queries", "answers", "marks", "cue_marks", "opening")
GUARDS = ("floor", "shortest", "longest")


class Parts(NamedTuple):
    roles: Roles
    frozen: lm.Weights
    policy: lm.Weights
    guards: Reward
    piece_tokens: int
    second_opinion: Probe | None


def load(folder: Path, device: str) -> Parts:
    try:
        stored = json.loads((folder / FILE).read_bytes())
        if (found := stored["format"]) == 1:
            stored |= {"cue_marks": {}, "opening": "", PROBE: None}
        if found in (1, FORMAT):
            words = [stored[name] for name in WORDS]
            guards = Reward(**{name: stored[name] for name in GUARDS})
            piece_tokens, learnt = stored["piece_tokens"], stored[PROBE]
            if learnt:
                learnt["heads"] = {a: np.array(head) for a, head in learnt["heads"].items()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a saved anonymizer: {error}") from None
    if found not in (1, FORMAT):
        raise InputError(f"{folder} has format {found!r}; this privlab reads 1 and {FORMAT}")
    needed = [f"{part}/adapter_model.safetensors" for part in ("frozen", "writer")]
    for name in needed + [f"{PROBE}/model.safetensors"] * bool(learnt):
        if not (folder / name).is_file():  # or it would be looked for on the Hub, or as a pickle
            raise InputError(f"{folder} is not whole: {folder / name} is missing")
    import peft  # slow to import

    llm = lm.load(str(folder / "base"), device)
    llm.network = peft.PeftModel.from_pretrained(llm.network, folder / "frozen", is_trainable=True)
    llm.network.eval()
    frozen = llm.weights()
    peft.set_peft_model_state_dict(llm.network, peft.load_peft_weights(str(folder / "writer")))
    llm.tokenizer.split_special_tokens = True  # a text that spells one must not end there
    probe = Probe(load_encoder(str(folder / PROBE), device), **learnt) if learnt else None
    return Parts(Roles(llm, *words), frozen, llm.weights(), guards, piece_tokens, probe)


def save(parts: Parts, folder: Path) -> None:
    import peft

    llm = parts.roles.llm
    for name, weights in {"frozen": parts.frozen, "writer": parts.policy}.items():
        with llm.using(weights):
            llm.network.save_pretrained(folder / name, save_embedding_layers=False)
    base = peft.get_base_model_state_dict(llm.network)
    llm.network.get_base_model().save_pretrained(folder / "base", state_dict=base)
    llm.tokenizer.save_pretrained(folder / "base")
    stored: dict[str, Any] = {"format": FORMAT, "piece_tokens": int(parts.piece_tokens)}
    stored |= {name: float(getattr(parts.guards, name)) for name in GUARDS}
    stored |= {name: getattr(parts.roles, name) for name in WORDS} | {PROBE: None}
    if probe := parts.second_opinion:
        probe.encoder.network.save_pretrained(folder / PROBE)
        probe.encoder.tokenizer.save_pretrained(folder / PROBE)
        stored[PROBE] = probe.learnt()
    described = json.dumps(stored, indent=1, default=np.ndarray.tolist)
    (folder / FILE).write_text(described + "\n", encoding="utf-8")
