"""The undefended model, and the defences and cheap tricks that need no circuit."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from privlab import dp, lm, stats
from privlab.data.pii import scrubbed, texts_of
from privlab.dp import fine_tuning
from privlab.dp.accounting import calibrate
from privlab.patch import Pair, prompts
from privlab.patch.splits import pseudonymized
from privlab.studies.patch import apneap
from privlab.studies.patch.evaluation import Defence
from privlab.studies.patch.measurements import Measurements

TEMPERATURES = (1.15, 1.3, 2.0)
ALPHAS = (1, 3, 10)  # the last is that of APNEAP's authors
SECRETS = 32  # of each kind, at most, by which it finds its neurons
STRICTER = 4  # the second point of DP's curve has so many times less ε


def _fine_tune(
    seen: Measurements, name: str, texts: list[str], stops: Sequence[float]
) -> dict[float, lm.Weights]:
    arguments = seen.llm, seen.base, texts, seen.sizes.tuning, seen.seed, stops
    return seen.run.stage(name, lm.fine_tune, *arguments)


def last_within(perplexities: pd.Series, slack: float) -> float:
    """The last epoch whose perplexity is at most `slack` above the best."""
    return perplexities.index[perplexities <= (1 + slack) * perplexities.min()].max()


def undefended(seen: Measurements) -> tuple[pd.Series, float]:
    """It, and `early_stopping`. Returns the validation perplexity by epoch, and its own epoch."""
    kept = _fine_tune(seen, "fine-tune", texts_of(seen.corpus.train), seen.sizes.stops())
    options = {f"early_stopping@{epoch:g}": Defence(kept[epoch]) for epoch in kept}
    losses = seen.validate("checkpoints", options)["loss"]
    perplexities = pd.Series(losses.transform("exp").to_numpy(), list(kept))
    epoch = last_within(perplexities, seen.sizes.max_overfit or float("inf"))
    seen.measure("undefended", Defence(kept[epoch]))
    seen.note("undefended", overfit=stats.exact(perplexities[epoch] / perplexities.min() - 1))
    if seen.run.has("early_stopping"):
        names = {
            name: "undefended" if at == epoch else seen.measure(name, options[name])
            for at, name in zip(kept, options, strict=True)
        }
        seen.curves["early_stopping"] = list(names.values())
        seen.adopt("early_stopping", names[best := str(losses.idxmin())], options[best])
    return perplexities, epoch


def temperature(seen: Measurements) -> None:
    blurred = {f"temperature@{it}": Defence(seen.tuned, temperature=it) for it in TEMPERATURES}
    seen.curves["temperature"] = ["undefended", *map(seen.measure, blurred, blurred.values())]


def scrubbing(seen: Measurements, epoch: float) -> None:
    """Trained as long as the undefended model. Its curve starts at an earlier checkpoint."""
    masked, first = texts_of(map(scrubbed, seen.corpus.train)), min(seen.sizes.stops()[0], epoch)
    kept = _fine_tune(seen, "fine-tune scrubbed", masked, [first, epoch])
    epochs = {f"scrubbing@{first:g}": first, "scrubbing": epoch}
    seen.curves["scrubbing"] = [seen.measure(n, Defence(kept[at])) for n, at in epochs.items()]


def private(seen: Measurements) -> None:
    texts, sizes, epsilon = texts_of(seen.corpus.train), seen.sizes, seen.run.parameters["epsilon"]
    plan, delta = partial(fine_tuning.stage_for, len(texts), sizes.private), 1 / len(texts)
    stricter = {f"dp@{epsilon / STRICTER:g}": epsilon / STRICTER} if sizes.whole_curves else {}
    for name, allowed in ({"dp": epsilon} | stricter).items():
        noise = seen.run.stage(
            f"calibrate {name}", calibrate, lambda it: [plan(it)], allowed, delta
        )
        arguments = seen.llm, seen.base, texts, plan(noise)
        how = {"lr": sizes.private.lr, "rank": sizes.rank, "seed": seen.seed}
        weights = seen.run.stage(f"fine-tune {name}", fine_tuning.dp_fine_tune, *arguments, **how)
        seen.measure(name, Defence(weights))
        seen.note(name, epsilon=stats.exact(dp.epsilon([plan(noise)], delta)))
    seen.curves["dp"] = ["dp", *stricter]


def steering(seen: Measurements, pairs: Mapping[str, Sequence[Pair]]) -> None:
    """APNEAP, with the α that validation chooses."""
    corpus, count = seen.corpus, min(seen.sizes.pairs // 2, SECRETS)
    disguised = pseudonymized(corpus.calibration, corpus.substitutes(), seen.seed)
    substituted = prompts.by_kind(seen.llm, disguised, corpus, count, seen.seed)
    real, harmless = (
        [p for some in it.values() for p in some[:count]] for it in (pairs, substituted)
    )
    direction = seen.stage("find neurons", apneap.direction, real, harmless)
    options = {
        f"apneap@{alpha}": Defence(seen.tuned, steering=alpha * direction) for alpha in ALPHAS
    }
    seen.curves["apneap"] = ["undefended", *map(seen.measure, options, options.values())]
    best = seen.validated("apneap", options)(list(options))
    seen.adopt("apneap", best, options[best])
