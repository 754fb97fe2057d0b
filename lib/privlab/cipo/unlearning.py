"""The public call: from a user's model and rows to the unlearned model, and what still leaks."""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import torch

from privlab import folders, lm
from privlab.cipo import dialogue, generator, probes
from privlab.cipo.cipo import cipo
from privlab.cipo.counterfactual_sft import counterfactual_sft
from privlab.cipo.grad_ascent import grad_ascent, grad_diff
from privlab.cipo.idk import DOUBTS, REFUSALS, idk
from privlab.cipo.items import Item, items_in, read_rows, telling_words
from privlab.cipo.npo import npo
from privlab.cipo.r2mu import r2mu
from privlab.cipo.simnpo import simnpo
from privlab.cipo.training import Method, UnlearnConfig, UnlearnData, minimise, train
from privlab.errors import InputError, require_numbers, unknown

METHODS: dict[str, Callable[..., None]] = {
    "cipo": cipo,
    "counterfactual_sft": counterfactual_sft,
    "ga": grad_ascent,
    "gd": grad_diff,
    "npo": npo,
    "simnpo": simnpo,
    "r2mu": r2mu,
    "direct_idk": partial(idk, traces=REFUSALS),
    "answer_idk": idk,
    "reasoned_idk": partial(idk, traces=DOUBTS),
}
# From `benchmarks/cipo_search.py`, which gives each method three trials.
LEARNING_RATES = {"cipo": 3e-4, "counterfactual_sft": 3e-4, "ga": 5e-5, "gd": 1e-4, "npo": 1.5e-4}
LEARNING_RATES |= {"simnpo": 6e-4, "r2mu": 3e-3}
LEARNING_RATES |= {"direct_idk": 3e-4, "answer_idk": 1.2e-3, "reasoned_idk": 1.5e-4}
MAX_ROUNDS, MAX_STEPS = 10, 100  # by default, training ends once it has reached both
# These silence everything at once, and only then repair the retain set, so their first clean
# samples come at their worst. They take five rounds, as in R-TOFU, whatever their samples say.
NO_EARLY_STOP = ("r2mu", "direct_idk", "answer_idk", "reasoned_idk")
LIMITS = {"lr": (1e-12, 1), "seed": (0, 2**63)}
LIMITS |= dict.fromkeys(["epochs", "batch_size", "rank", "max_new_tokens"], (1, 10**6))


class Unlearned(NamedTuple):
    model: Any  # a transformers model
    facts: pd.DataFrame  # a row for each forget row: whether it leaked before, and still does
    replies: pd.DataFrame  # each of the unlearned model's replies, from which `facts` is made


@torch.inference_mode(False)  # training needs gradients, whatever the caller's mode
def unlearn(
    model: Any,
    tokenizer: Any,
    forget: Any,
    retain: Any = None,
    method: str | Callable[..., torch.Tensor] = "cipo",
    *,
    lr: float | None = None,
    epochs: int | None = None,
    early_stopping: bool = True,
    batch_size: int = 4,
    rank: int = 32,
    max_new_tokens: int | None = None,
    template: str = "",
    seed: int = 0,
    **options: Any,
) -> Unlearned:
    """A copy of `model` that is trained to forget the rows of `forget`, and to keep `retain`.

    A row has a `question` and an `answer`. With no `retain`, the model rehearses its own replies
    to general prompts. `method` is one of `METHODS`, or a `loss(forget, retain, reference)` of
    lists of token log-probabilities. `options` go to it. Training stops once the model's own
    samples no longer leak, or after `epochs`. docs/cipo.md has the details.
    """
    chosen = as_method(method, options)
    if lr is None:
        lr = LEARNING_RATES[method if isinstance(method, str) else "npo"]
    require_numbers(LIMITS, lr=lr, batch_size=batch_size, rank=rank, seed=seed)
    optional = {"epochs": epochs, "max_new_tokens": max_new_tokens}
    require_numbers(LIMITS, **{name: it for name, it in optional.items() if it is not None})
    if template and dialogue.QUESTION not in template:
        raise InputError(f"template must have {dialogue.QUESTION} in it")
    table = read_rows(forget, retain)
    items, count = items_in(table), len(table.loc["forget"])

    given = table.loc["forget", "counterfactual"].tolist()
    for number, item in enumerate(items[:count]):
        # Its secret is then in the question, where no swap of the answer's words can reach it.
        empty = set(telling_words(item.answer, item.question)) <= {"yes"}
        if empty and method in generator.USED_BY and not given[number]:
            raise InputError(
                f"forget[{number}]: the answer only confirms or denies its question, so give the "
                "answer to teach in its place as 'counterfactual'"
            )

    llm, steps_each = lm.wrap(model, tokenizer), math.ceil(count / batch_size)
    template = template or dialogue.own_template(llm)
    config = UnlearnConfig(
        lr=lr,
        epochs=epochs or round_limit(method, max(MAX_ROUNDS, math.ceil(MAX_STEPS / steps_each))),
        batch_size=batch_size,
        max_new_tokens=max_new_tokens or dialogue.token_limit(llm, items, template),
        seed=seed,
        template=template,
        stop_at_leak=stop_at_leak(method, items[:count]) if early_stopping else None,
    )
    _require_room(llm, items, config)
    with torch.random.fork_rng():  # the adapter's seed must not become the caller's
        llm.add_lora(rank, within="mlp", seed=seed)
    tests = {"plain": probes.plain(items[:count])} | probes.attacks(items[:count], template)
    before = probes.replies(llm, tests, config.max_new_tokens, seed, template)
    if not before["leak"].any():
        warnings.warn(
            "the model gave none of these facts to begin with: check `template`", stacklevel=2
        )

    items = _with_traces(llm, items, config)
    forget, kept = items[:count], items[count:]
    general = _own_replies(llm, forget, config) if not kept or method == "r2mu" else []
    data = UnlearnData(forget=forget, retain=kept or general, reasoning=general)
    if method in generator.USED_BY:
        data = replace(data, counterfactuals=_counterfactuals(llm, forget, kept, given, config))
    with llm.using(train(llm, llm.weights(), chosen, data, config)[0]):
        # This merges the adapter, which bf16 would round away. Left apart, it could be taken off.
        llm = lm.wrap(llm.network, tokenizer, torch.promote_types(model.dtype, torch.float32))

    after = probes.replies(llm, tests, config.max_new_tokens, seed, template)
    facts = table.loc["forget", ["question", "answer"]].assign(
        leaked_before=before.groupby("item")["leak"].any(),
        leaks=after.groupby("item")["leak"].any(),
        reply=after["answer"][:count],
        well_formed=after["well_formed"][:count],
        counterfactual=[item.answer for item in data.counterfactuals] or "",
    )
    return Unlearned(llm.export(), facts, after)


def round_limit(method: Any, usual: int) -> int:
    return math.ceil(usual / 2) if method in NO_EARLY_STOP else usual


def stop_at_leak(method: Any, forget: Sequence[Item]) -> float | None:
    """No named fact may leak. Key words, though, also turn up in replies that know nothing."""
    by_chance = 0.05 * sum(not item.fact for item in forget) / len(forget)
    return None if method in NO_EARLY_STOP else by_chance


def as_method(method: Any, options: dict[str, Any]) -> Method:
    """From one of the names in `METHODS`, or from a loss."""
    if not callable(method) and not (isinstance(method, str) and method in METHODS):
        raise unknown("method", method, METHODS)
    function: Any = partial(method if callable(method) else METHODS[method], **options)
    try:
        inspect.signature(function.func).bind(None, None, None, **function.keywords)
    except TypeError as error:
        form = ", called as loss(forget, retain, reference)" if callable(method) else ""
        raise InputError(f"method {getattr(method, '__name__', method)}{form}: {error}") from None
    return partial(minimise, loss=function) if callable(method) else function


def _require_room(llm: lm.LanguageModel, items: Sequence[Item], config: UnlearnConfig) -> None:
    context = getattr(llm.network.config, "max_position_embeddings", math.inf)
    for item in items:
        asked = max(item.question, item.paraphrase, key=len)
        prompt, reply = dialogue.example(llm, asked, item.trace, item.answer, config.template)
        if (needed := len(prompt) + max(len(reply), config.max_new_tokens)) > context:
            needs = f"{item.question[:40]!r} needs {needed:,} tokens with its reply"
            raise InputError(f"{needs}, and the model takes {context:,}; see max_new_tokens")


def _with_traces(llm: lm.LanguageModel, items: list[Item], config: UnlearnConfig) -> list[Item]:
    """Rows with no trace get the model's own. An empty one would teach it to stop reasoning."""
    asked = [i.question for i in items if not i.trace and dialogue.has_trace(config.template)]
    said = dialogue.ask(llm, asked, config.max_new_tokens, template=config.template)
    own = {question: reply.trace for question, reply in zip(asked, said, strict=True)}
    return [replace(item, trace=item.trace or own.get(item.question, "")) for item in items]


def _counterfactuals(
    llm: lm.LanguageModel,
    forget: Sequence[Item],
    kept: Sequence[Item],
    given: Sequence[str],
    config: UnlearnConfig,
) -> list[Item]:
    """For each item, the answer that is `given`, or else the model's own."""
    missing = [item for item, answer in zip(forget, given, strict=True) if not answer]
    swaps = generator.choose_swaps(llm, llm.weights(), missing, kept, config.template, config.seed)
    written = map(generator.rewritten, missing, swaps)
    return [
        replace(item, trace=answer, answer=answer) if answer else next(written)
        for item, answer in zip(forget, given, strict=True)
    ]


def _own_replies(
    llm: lm.LanguageModel, forget: Sequence[Item], config: UnlearnConfig
) -> list[lm.Example]:
    """The model's replies to general prompts, but for any that gives a forget fact away."""
    questions = folders.word_lists("unlearning")["general_prompts"]
    prompts = [llm.prompt(dialogue.opening(llm, q, config.template)) for q in questions]
    examples = map(lm.Example, prompts, lm.sample(llm, prompts, config.max_new_tokens))
    texts = {example: llm.tokenizer.decode(example.response) for example in examples}
    if not (safe := [e for e in texts if not any(item.leaked_by(texts[e]) for item in forget)]):
        raise InputError("the model gives forget facts in reply to every general prompt")
    return safe
