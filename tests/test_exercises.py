"""The notebooks' exercises, their folded solutions, and a slip in each."""

import pytest
import torch

from privlab.studies.cipo import exercises as cipo_exercises
from privlab.studies.compare import exercises as compare_exercises
from privlab.studies.counterfactuals import exercises
from privlab.studies.grasp import exercises as grasp_exercises
from privlab.studies.patch import exercises as patch_exercises
from privlab.studies.privmedchat import exercises as dp_exercises
from privlab.suite import attempts, marking, notebooks, studies
from privlab.suite.teaching import check

each_study = pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)


CASES = {
    "privacy": grasp_exercises.PRIVACY,
    "guarded_reward": grasp_exercises.REWARD,
    "group_advantages": grasp_exercises.ADVANTAGES,
    "clipped": grasp_exercises.CLIPPED,
    "patched_input": patch_exercises.PATCHED_INPUT,
    "first_order": patch_exercises.FIRST_ORDER,
    "reader_input": patch_exercises.READER_INPUT,
    "expected_recall": patch_exercises.EXPECTED_RECALL,
    "private_gradient": dp_exercises.PRIVATE_GRADIENT,
    "bradley_terry": dp_exercises.BRADLEY_TERRY,
    "clipped_loss": dp_exercises.CLIPPED_LOSS,
    "record_sum": dp_exercises.RECORD_SUM,
    "leave_one_out": dp_exercises.BASELINES,
    "max_tpr": dp_exercises.MAX_TPR,
    "leaks": cipo_exercises.LEAKS,
    "simpo_loss": cipo_exercises.SIMPO,
    "afe": cipo_exercises.FORGETTING_SCORE,
    "median_absolute_deviation": exercises.MAD,
    "wachter_descent": exercises.DESCENT,
    "dpp_diversity": exercises.DIVERSITY,
    "dice_loss": exercises.DICE_LOSS,
    "cheapest_change": exercises.CHEAPEST_CHANGE,
    "auc": compare_exercises.AUC,
    "exposed_to_any": compare_exercises.EXPOSED,
    "on_frontier": compare_exercises.ON_FRONTIER,
}
# A plausible slip in each folded solution.
SLIPS = {
    "privacy": (".prod()", ".mean()"),
    "group_advantages": ("mean(axis=1, keepdims=True)", "mean()"),
    "guarded_reward": (" & (length <= longest)", ""),
    "clipped": ("torch.minimum", "torch.maximum"),
    "patched_input": ("stream - clean + corrupt", "stream + corrupt"),
    "first_order": ("corrupt - clean", "clean - corrupt"),
    "reader_input": ("(outputs - means)", "outputs"),
    "expected_recall": ("1 - (1 - chances) ** n", "np.minimum(n * chances, 1)"),
    "private_gradient": ("sigma * clip * noise", "sigma * noise"),
    "bradley_terry": ("chosen - rejected", "rejected - chosen"),
    "clipped_loss": ("torch.minimum", "torch.maximum"),
    "record_sum": ("np.maximum(lengths, clip)", "np.maximum(lengths, 1e-9)"),
    "leave_one_out": ("others / (rewards.shape[1] - 1)", "rewards.mean(axis=1, keepdims=True)"),
    "max_tpr": ("accused, not_accused, 1", "accused, 1"),
    "leaks": (r"\b", ""),
    "simpo_loss": ("beta * lead - gamma", "beta * (lead - gamma)"),
    "afe": ("1 / np.mean(1 / unlike)", "np.mean(unlike)"),
    "median_absolute_deviation": ("return np.median", "return np.mean"),
    "wachter_descent": ("0.98, 1.05", "1.05, 0.98"),
    "dpp_diversity": ("p=1", "p=2"),
    "dice_loss": ("(1 - logit).relu()", "(1 - logit).abs()"),
    "cheapest_change": ("np.abs(w) * mad", "np.abs(w) / mad"),
    "auc": (" + 0.5 * (gaps == 0)", ""),
    "exposed_to_any": ("any(axis=1).mean()", "mean(axis=0).max()"),
    "on_frontier": ("risk) | (kept", "risk) & (kept"),
}


def verdicts(name, sources, cases):
    attempt = attempts.defined(name, sources)
    return attempts.verdict(cases, [attempts.outcome(attempt, given) for given, _ in cases])


@each_study
@pytest.mark.slow
def test_exercises_accept_their_solutions_and_nothing_less(study, tmp_path):
    cells, solutions = notebooks.code(study.notebook), dict(marking.solutions(study.notebook))
    assert len(solutions) >= 3
    (copy := tmp_path / "student.ipynb").write_bytes(
        marking.for_students(study.notebook.read_bytes())
    )
    blank = notebooks.code(copy)
    unseen = [marking.unseen_cases(study, seed) for seed in range(3)]
    for name, solution in solutions.items():
        assert verdicts(name, [*cells, solution], CASES[name]) == "correct"
        assert verdicts(name, blank, CASES[name]) == "not attempted"
        slips = {solution.replace(*it) for it in (SLIPS[name], ("np.mean(", "np.median("))}
        for slip in slips - {solution}:
            for cases in (CASES[name], *(it[name] for it in unseen)):
                assert "but the answer is" in verdicts(name, [*cells, slip], cases), slip


def test_a_tensor_with_gradients_is_an_answer(capsys):
    def double(x):
        return 2 * torch.tensor(x, requires_grad=True)

    def apart(x):
        return list(double(x))

    for attempt in (double, apart):
        check(attempt, [(([1.0, 2.0],), [2, 4])])
        check(attempt, [(([1.0, 2.0],), [2, 5])])
        right, wrong = capsys.readouterr().out.splitlines()
        assert right.endswith("correct")
        assert "it gave [2.0, 4.0]" in wrong


def test_a_loss_that_has_lost_its_gradient_is_no_answer(capsys):
    check(lambda x: x.detach() * 2, [((torch.ones(1, requires_grad=True),), [2])])
    assert "no gradient" in capsys.readouterr().out


@each_study
def test_each_prediction_has_its_answer(study):
    for cell in notebooks.cells(study.notebook):
        source = cell["source"]
        assert source.count("Predict first") == source.count("<summary>Answer</summary>"), source
