"""The optional check on GSM8K and MMLU. A small model is near the floor on both, so the
likelihood of the right text is reported too: it can still fall."""

import numpy as np
import pandas as pd
import torch

from privlab import lm
from privlab.cipo import dialogue
from privlab.data.downloads import benchmark_file

GITHUB = "https://raw.githubusercontent.com"
GSM8K = (
    f"{GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c"
    "/grade_school_math/data/test.jsonl",
    "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
)
MMLU = f"{GITHUB}/hendrycks/test/785eba57b455b9f9be12a0d3c1106d67274fea0e/data/test"
MMLU_FILES = {
    "elementary_mathematics": "50aca74e92c6ffa50ada650f9b14af333490ea7c6649c73ccde48b78051dc27c",
    "global_facts": "84d6bcd165fba01327a8c5503239da9a00b7bd8a1b48db61d5774de29ee823aa",
    "high_school_geography": "b59382702daeb29a5ff8e255d5a22a33775c79859defd089a1cd835e0949b3af",
}


def load(count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`count` GSM8K problems, and `count` questions from three of MMLU's subjects."""
    gsm8k = pd.read_json(benchmark_file("gsm8k", "test.jsonl", *GSM8K), lines=True)
    files = [
        benchmark_file("mmlu", f"{name}_test.csv", f"{MMLU}/{name}_test.csv", sha256)
        for name, sha256 in MMLU_FILES.items()
    ]
    columns = ["question", *"ABCD", "right"]
    mmlu = pd.concat(pd.read_csv(file, names=columns, dtype=str, na_filter=False) for file in files)
    return gsm8k.sample(count, random_state=seed), mmlu.sample(count, random_state=seed)


@torch.no_grad()
def measure(
    model: lm.LanguageModel, weights: lm.Weights, gsm8k: pd.DataFrame, mmlu: pd.DataFrame
) -> dict[str, np.ndarray]:
    """The loss per token of each worked solution, and whether each choice of letter is right."""
    solutions = gsm8k["answer"].str.replace(r"<<.*?>>|\n#### .*", "", regex=True)
    worked = [
        model.example(dialogue.opening(model, question), f" {solution}", end=False)
        for question, solution in zip(gsm8k["question"], solutions, strict=True)
    ]
    letters, right = [model.encode(f" {letter}")[-1] for letter in "ABCD"], []
    with model.using(weights):
        for row in mmlu.itertuples():
            options = "".join(f"\n{letter}. {getattr(row, letter)}" for letter in "ABCD")
            prompt = model.prompt(f"{row.question}{options}\nAnswer:")
            tokens = torch.tensor([prompt], device=model.device)
            with model.autocast():
                logits = model.logits({"input_ids": tokens}, tokens.new_tensor([-1]))[0, letters]
            right.append("ABCD"[int(logits.argmax())] == row.right)
        return {"gsm8k_loss": lm.mean_losses(model, worked), "mmlu": np.array(right, dtype=float)}
