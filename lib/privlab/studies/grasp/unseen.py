"""The saved anonymizer, tried on posts that were written apart from everything that it learnt."""

import pandas as pd

from privlab import folders, stats
from privlab.grasp import Anonymizer
from privlab.grasp.comments import content

POSTS = folders.word_lists("posts")
HIDDEN = 1 / 3  # of a cue's content words, at most, are left


def rewritten(anonymizer: Anonymizer) -> pd.DataFrame:
    rewrites = anonymizer.rewrite([post["text"] for post in POSTS])
    reasons = ["; ".join(rewrite.reasons) for rewrite in rewrites]
    return pd.DataFrame(POSTS).assign(rewrite=[it.text for it in rewrites], flags=reasons)


def is_hidden(cue: str, rewrite: str) -> bool:
    telling = set(content(cue))
    return len(telling & set(content(rewrite))) <= HIDDEN * len(telling)


def estimates(posts: pd.DataFrame) -> dict[str, stats.Estimate]:
    hidden = pd.Series(map(is_hidden, posts["cue"], posts["rewrite"]), posts.index)
    flagged, telling = posts["flags"] != "", posts["attribute"] != ""
    return {
        "hidden": stats.share(hidden[telling]),
        "hidden_or_flagged": stats.share((hidden | flagged)[telling]),
        "hidden_and_unflagged": stats.share((hidden & ~flagged)[telling]),
        "harmless_changed": stats.share((posts["text"] != posts["rewrite"])[~telling]),
        "harmless_flagged": stats.share(flagged[~telling]),
    }
