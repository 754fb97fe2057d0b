"""The explorer: choose an applicant and their constraints, and the search runs again."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from privlab.counterfactuals import Explainer
from privlab.counterfactuals.feature_space import changed
from privlab.counterfactuals.wording import written
from privlab.studies.counterfactuals.classifiers import probability_of
from privlab.studies.counterfactuals.evaluation import Evaluator
from privlab.suite.explorer import Explorer

MAX_APPLICANTS = 30
STORED_APPLICANTS, STORED_FEATURES = 6, 8


def search(
    explainer: Explainer, evaluator: Evaluator, request: Mapping[str, Any]
) -> dict[str, Any]:
    """`request` gives the applicant and the features by their positions."""
    names, k = list(evaluator.space.names), request["k"]
    query = evaluator.queries.iloc[[request["applicant"]]]
    position = evaluator.wanted[query.index[0]]
    wanted = evaluator.model.classes_[position]
    frozen = [names[j] for j in request["frozen"]]
    ranges = {names[j]: (low, high) for j, low, high in request.get("ranges", ())}
    result = explainer.explain(query, wanted, k, frozen=frozen, ranges=ranges)
    now, status = query.astype(object).iloc[0], result.status.iloc[0]
    differs = changed(evaluator.space.encode(result.rows), evaluator.space.encode(query))
    each = zip(result.rows.astype(object).iterrows(), differs, result.sentences(), strict=True)
    options = [
        {
            "changes": {str(j): written(row[name]) for j, name in enumerate(names) if moved[j]},
            "sentence": sentence,
            "score": row["score"],
        }
        for (_, row), moved, sentence in each
    ]
    shortfall = f"Found {status['found']} of {k}: {status['reason']}."
    return {
        "now": [written(now[name]) for name in names],
        "score": probability_of(evaluator.model, query, position)[0],
        "wanted": str(wanted),
        "options": options,
        "shortfall": shortfall if status["found"] < k else "",
    }


def examples(
    explainer: Explainer, evaluator: Evaluator, k: int, frozen: Collection[str]
) -> list[dict[str, Any]]:
    """For a reader with no kernel: a few applicants, with one more feature frozen, or none."""
    names = list(evaluator.space.names)
    fixed = [j for j, name in enumerate(names) if name in frozen]
    free = [j for j in range(len(names)) if j not in fixed][:STORED_FEATURES]
    choices = {"": fixed} | {str(names[j]): [*fixed, j] for j in free}
    return [
        {
            name: search(explainer, evaluator, {"applicant": applicant, "k": k, "frozen": its})
            for name, its in choices.items()
        }
        for applicant in range(min(STORED_APPLICANTS, len(evaluator.queries)))
    ]


def searches(
    explainer: Explainer,
    evaluator: Evaluator,
    k: int,
    frozen: Collection[str],
    stored: Sequence[Mapping[str, Any]],
) -> Explorer:
    space = evaluator.space
    features = [
        {"name": name, "range": (space.low[j], space.high[j]), "step": space.step[j]}
        if space.numeric[j] and space.low[j] < space.high[j]
        else {"name": name}
        for j, name in enumerate(space.names)
    ]
    data = {
        "applicants": list(map(str, evaluator.queries.index[:MAX_APPLICANTS])),
        "features": features,
        "frozen": list(frozen),
        "k": k,
        "examples": stored,
    }
    answer = partial(search, explainer, evaluator)
    return Explorer("studies/counterfactuals/explorer.js", data, answer)
