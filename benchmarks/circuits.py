"""Edge attribution and patched sampling beside TransformerLens, on the PATCH study's model.

All is in fp32, since a single edge's effect is often smaller than bf16's rounding.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from transformer_lens.tools.analysis import attribution_patching
from transformers import AutoModelForCausalLM

from benchmarks import timing
from benchmarks.timing import OURS
from privlab import lm
from privlab.patch import Pair, Patch, Task, circuits, lens
from privlab.patch.finding import TOP_K
from privlab.patch.graph import Graph
from privlab.studies.patch import datasets, ioi
from privlab.studies.patch.settings import LAPTOP

PAIRS, PERCENTILE, SAMPLES = 8, 95, 64
HOOKS = "bridge hooks"
NAMES = {
    "embed": "embed",
    "attn_head_out": "a{layer}.h{head}",
    "mlp_out": "m{layer}",
    "mlp_in": "m{layer}",
    "logits": "logits",
    **{f"{kind}_input": f"a{{layer}}.{kind}{{head}}" for kind in "qkv"},
}


def attribute_with_lens(bridge: Any, llm: lm.LanguageModel, pairs: list[Pair]) -> list[dict]:
    config, found = attribution_patching.EdgeAttributionConfig("edge"), []
    for pair in pairs:
        clean, corrupt = (torch.tensor([llm.prompt(text)]) for text in pair[:2])
        (right,), (wrong,) = map(llm.encode, pair[2:])

        def loss(logits: Tensor, right: int = right, wrong: int = wrong) -> Tensor:
            return logits[0, -1, wrong] - logits[0, -1, right]

        # It takes the gradient on its second prompt, so the two change places.
        result = attribution_patching.attribution_patch(bridge, corrupt, clean, loss, config)
        found.append(result.edge_scores)
    return found


def by_edge(found: list[dict]) -> pd.Series:
    """TransformerLens scores each position apart. This is their sum, averaged over pairs."""
    scores: dict[tuple[str, ...], float] = defaultdict(float)
    for each in found:
        for ends, score in each.items():
            scores[tuple(NAMES[end.kind].format(**vars(end)) for end in ends)] += score / len(found)
    return pd.Series(scores).rename_axis(["writer", "reader"])


def cutting_hooks(graph: Graph, patch: Patch) -> list[tuple[str, Callable]]:
    """Mean ablation at the bridge's hook points, with one product for each."""
    cut, lost = graph.mask(patch.edges), {}
    means = {graph.writers.get_loc(u): torch.tensor(z) for u, z in patch.to_dict()["means"].items()}

    def write(first: int, output: Tensor, hook: Any) -> None:
        for writer, part in enumerate(output.unbind(2) if output.dim() == 4 else [output], first):
            if writer in means:
                lost[writer] = part - means[writer]

    def read(share: Tensor, stream: Tensor, hook: Any) -> Tensor:
        writers = share.any(dim=1).nonzero()[:, 0]
        parts = torch.stack([lost[writer] for writer in writers.tolist()], dim=2)
        return stream - (share[writers].T.float() @ parts).view_as(stream)

    points = {"blocks.0.hook_in": "embed"}
    for i in range(graph.layers):
        points |= {f"blocks.{i}.attn.hook_result": f"a{i}.h0", f"blocks.{i}.hook_mlp_out": f"m{i}"}
    hooks = [(name, partial(write, graph.writers.get_loc(u))) for name, u in points.items()]
    widths = [*[graph.heads, graph.heads, graph.heads, 1] * graph.layers, 1]
    inputs = ["attn.hook_q_input", "attn.hook_k_input", "attn.hook_v_input", "hook_mlp_in"]
    readers = [f"blocks.{layer}.{name}" for layer in range(graph.layers) for name in inputs]
    readers.append(f"blocks.{graph.layers - 1}.hook_resid_post")
    shares = zip(readers, cut.split(widths, dim=1), strict=True)
    return hooks + [(name, partial(read, s)) for name, s in shares if s.any()]


def sample_with_lens(
    bridge: Any, hooks: list, prompts: list[tuple[int, ...]], end: int, **options: Any
) -> list[tuple[int, ...]]:
    torch.manual_seed(0)
    with torch.no_grad(), bridge.hooks(fwd_hooks=hooks):
        rows = bridge.generate(
            torch.tensor(prompts), LAPTOP.max_new_tokens, eos_token_id=end, verbose=False, **options
        )
    return timing.until_end(rows[:, len(prompts[0]) :], end)


def sample_with_privlab(
    llm: lm.LanguageModel, patch: Patch, prompts: list[tuple[int, ...]], temperature: float
) -> list[tuple[int, ...]]:
    with patch.apply(llm.network):
        return lm.sample(llm, prompts, LAPTOP.max_new_tokens, temperature, top_k=TOP_K)


def main(rounds: int) -> None:
    llm = lm.load(LAPTOP.model, "cpu", torch.float32)
    bridge = lens.bridge_to(AutoModelForCausalLM.from_pretrained(lm.locate(LAPTOP.model)[0]))
    bridge.requires_grad_().set_use_attn_result(True)
    pairs = ioi.pairs(llm, PAIRS, 0)
    sides: dict[str, Any] = {
        "attribution_patch": partial(attribute_with_lens, bridge, llm, pairs),
        OURS: lambda: Task(llm.network, llm.tokenizer, pairs).eap(),
    }
    result = timing.race(sides, rounds, torch.float32)
    timing.report(f"Edge attribution on {PAIRS} pairs", result, PAIRS, "gradient passes")
    scores = result.answers[OURS].set_index(["writer", "reader"])["score"]
    gaps = (scores - by_edge(result.answers["attribution_patch"])).abs()
    gap = gaps.max(skipna=False) / scores.abs().max()
    timing.require(gap < 1e-3, f"{len(gaps)} scores differ by at most {gap:.0e} of the largest")

    records = datasets.invented(LAPTOP.invented, 0).train[:SAMPLES]
    edges, texts = circuits.top(scores, PERCENTILE), [record.text for record in records]
    patch, graph = Patch.mean(llm.network, edges, llm.tokenizer, texts[:8]), Graph.of(llm.network)
    hooks, end = cutting_hooks(graph, patch), llm.tokenizer.eos_token_id
    prompts = [llm.prompt(llm.bos)] * SAMPLES
    sides = {
        HOOKS: partial(sample_with_lens, bridge, hooks, prompts, end, top_k=TOP_K),
        OURS: partial(sample_with_privlab, llm, patch, prompts, 1.0),
    }
    result = timing.race(sides, rounds, torch.float32)
    written = {name: sum(map(len, samples)) for name, samples in result.answers.items()}
    timing.report(f"{SAMPLES} samples with {len(edges)} edges cut", result, written, "tokens")
    starts = [llm.prompt(llm.bos + text)[:8] for text in texts[:32]]
    theirs = sample_with_lens(bridge, hooks, starts, end, do_sample=False)
    timing.require_same_texts(theirs, sample_with_privlab(llm, patch, starts, 0.0), torch.float32)
    # Agreement would be empty if the patch did nothing, or left the model only one thing to say.
    varied = len(set(theirs) - set(lm.sample(llm, starts, LAPTOP.max_new_tokens)))
    timing.require(varied > 3, f"{varied} of them are distinct, and unlike the unpatched model's")
