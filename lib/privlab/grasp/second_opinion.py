"""A check on each rewrite by something that the policy was never trained against.

The policy learns to silence its own adversary, so that adversary's silence proves little. Nothing
that is found here is fed back to the policy, or it would learn to slip past this too.
"""

from collections.abc import Iterable, Sequence

from privlab import lm
from privlab.grasp import stated
from privlab.grasp.comments import Comment
from privlab.grasp.probe import Probe, Values

ENCODER = "sentence-transformers/all-mpnet-base-v2"
FALSE_ALARMS = 0.15  # of the held-out authors' harmless texts
Causes = dict[str, list[str]]  # by attribute, the words that suggest it


def fit(
    encoder: lm.LanguageModel,
    comments: Sequence[Comment],
    held_out: Sequence[Comment],
    values: Values,
) -> Probe:
    """`comments` should include cleaned ones, or "at work" would look like a cue to a job."""
    return Probe.fitted(encoder, comments, values).calibrated(held_out, FALSE_ALARMS)


def causes(probe: Probe | None, texts: Sequence[str], attributes: Iterable[str]) -> list[Causes]:
    """What each text states outright, and what the probe suspects, if there is one."""
    attributes = list(attributes)
    found = [stated.found(text, attributes) for text in texts]
    if probe and texts:
        for text, its, suspected in zip(texts, found, probe.suspects(texts), strict=True):
            for a in suspected:
                its.setdefault(a, []).extend(text[i:j] for i, j in probe.telling_words(text, a))
        probe.forget()  # it holds the user's texts, and would grow without end
    return found
