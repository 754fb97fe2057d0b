"""Every private training that this cache has seen, so that a budget spent again is counted."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from privlab import dp, folders, lm
from privlab.dp.accounting import Stage
from privlab.privmedchat.records import Record
from privlab.suite.files import replacing


def _digests(records: Sequence[Record]) -> set[str]:
    """One for each exchange, since a row is the same row in another file, order or unit."""
    texts = ("\n".join(exchange).casefold() for record in records for exchange in record)
    return {hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts}


@dataclass(frozen=True)
class Account:
    """`records` leaves out the canaries, which are the same in unrelated runs."""

    records: Sequence[Record]
    unit: str
    seeded: bool

    def charge(self, weights: lm.Weights, spent: Sequence[float]) -> None:
        """An entry is named by the weights, so a stage that came from the cache adds none."""
        if not self.records or not (stage := Stage._make(spent)).noise_multiplier:
            return
        name = hashlib.sha256()
        for _, tensor in sorted(weights.items()):
            name.update(tensor.detach().cpu().double().numpy().tobytes())
        if not (path := folders.in_cache(folders.SPENDING) / f"{name.hexdigest()}.json").exists():
            entry = {"stage": stage, "unit": self.unit, "seeded": self.seeded}
            with replacing(path, private=True) as draft:
                draft.write_text(json.dumps(entry | {"rows": sorted(_digests(self.records))}))

    def trainings(self) -> list[dict[str, Any]]:
        """Those that had any of these records' rows."""
        ours, found = _digests(self.records), []
        for path in sorted((folders.cache() / folders.SPENDING).glob("*.json")) if ours else ():
            entry = json.loads(path.read_bytes())
            if not ours.isdisjoint(entry.pop("rows")):
                found.append(entry)
        return found

    def statement(self, delta: float) -> list[str]:
        if not (trainings := self.trainings()):
            return []
        total = dp.epsilon(sorted(each["stage"] for each in trainings), delta)
        said = [
            f"This cache has seen {len(trainings)} private trainings on some or all of these rows. "
            f"To release them all would cost ε = {total:.2f} at δ = {delta:g}."
        ]
        if seeded := sum(each["seeded"] for each in trainings):
            said.append(f"{seeded} of them had seeded noise, and protect nobody.")
        if len(units := sorted({self.unit, *(each["unit"] for each in trainings)})) > 1:
            said.append(f"That ε holds only for the smallest of their units: {'; '.join(units)}.")
        return said
