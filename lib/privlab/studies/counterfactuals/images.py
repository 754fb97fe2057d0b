"""Counterfactuals for 8 × 8 digits: the models, and three ways to change a classifier's mind."""

from collections.abc import Callable

import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from privlab.progress import track
from privlab.studies.counterfactuals.classifiers import perceptron, step

LATENT = 8


def digits(seed: int) -> list[Tensor]:
    """Training and test images, as (n, 64) pixels in 0..1, then their labels."""
    pixels, labels = load_digits(return_X_y=True)
    pixels = pixels / 16
    parts = train_test_split(pixels, labels, test_size=0.25, stratify=labels, random_state=seed)
    return [torch.tensor(part) for part in parts]


class Models(nn.Module):
    """The classifier to explain, and a variational autoencoder (VAE)."""

    def __init__(self) -> None:
        super().__init__()
        self.classifier = perceptron(64, 64, 10)
        self.encoder = perceptron(64, 128, 2 * LATENT)  # a mean and a log-variance
        self.decoder = perceptron(LATENT, 128, 64).append(nn.Sigmoid())


def vae_loss(models: Models, images: Tensor, beta: float = 0.3) -> Tensor:
    """Reconstruction error, plus β times the divergence of each code from N(0, I)."""
    mean, log_variance = models.encoder(images).chunk(2, dim=1)
    codes = mean + torch.randn_like(mean) * (log_variance / 2).exp()
    error = nn.functional.binary_cross_entropy(models.decoder(codes), images, reduction="sum")
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
    return (error + beta * divergence) / len(images)


def train_models(images: Tensor, labels: Tensor, epochs: int, seed: int) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    models = Models()
    # Without weight decay the classifier is sure of itself a hair beyond its boundary, and every
    # search stops there, at an image halfway between two digits.
    optimiser = torch.optim.Adam([*models.encoder.parameters(), *models.decoder.parameters()], 3e-3)
    optimiser.add_param_group({"params": models.classifier.parameters(), "weight_decay": 1e-3})
    for _ in track(range(epochs), "classifier and VAE"):
        for batch in torch.randperm(len(images)).split(128):
            # The two losses share no weight, so their sum trains each model as if it were alone.
            classifying = cross_entropy(models.classifier(images[batch]), labels[batch])
            step(optimiser, classifying + vae_loss(models, images[batch]))
    return models.state_dict()


def latent_search(
    classifier: nn.Module, decode: Callable, start: Tensor, images: Tensor, targets: Tensor
) -> Tensor:
    """Move a code z, rather than the pixels, until its image G(z) gets the target label."""
    codes = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([codes], lr=0.1)
    for _ in range(300):
        drawn = decode(codes)  # (images, 64)
        wrong = cross_entropy(classifier(drawn), targets, reduction="sum")
        step(optimiser, wrong + 0.1 * (drawn - images).abs().sum() + 0.05 * codes.square().sum())
    return decode(codes.detach())


def pixel_descent(
    classifier: nn.Module, images: Tensor, targets: Tensor, weight: float = 0.1
) -> Tensor:
    """The same objective with no generative model: any pixel may take any shade."""
    point = images.clone().requires_grad_()
    optimiser = torch.optim.Adam([point], lr=0.02)
    for _ in range(300):
        wrong = cross_entropy(classifier(point), targets, reduction="sum")
        step(optimiser, wrong + weight * (point - images).abs().sum())
        point.data.clamp_(0, 1)
    return point.detach()


def adversarial(classifier: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
    """Nudge every pixel by the sign of its gradient, and stop as soon as the label is won."""
    for _ in range(100):
        images = images.detach().requires_grad_()
        logits = classifier(images)
        (slope,) = torch.autograd.grad(cross_entropy(logits, targets, reduction="sum"), images)
        pending = logits.argmax(dim=1) != targets
        images = (images - 0.01 * slope.sign() * pending[:, None]).clamp(0, 1)
    return images.detach()


def other_labels(classifier: nn.Module, images: Tensor, seed: int) -> Tensor:
    """For each image, a random label other than the classifier's."""
    shift = torch.randint(1, 10, (len(images),), generator=torch.Generator().manual_seed(seed))
    return (classifier(images).argmax(dim=1) + shift) % 10


class Judge:
    """A support-vector machine that no search ever sees, and the real digits."""

    def __init__(self, classifier: nn.Module, images: Tensor, labels: Tensor) -> None:
        self.classifier, self.images, self.labels = classifier, images, labels
        self.svm = SVC().fit(images.numpy(), labels.numpy())

    def evaluate(self, before: Tensor, after: Tensor, targets: Tensor) -> pd.DataFrame:
        distances = torch.cdist(after, self.images)
        distances[self.labels != targets[:, None]] = torch.inf
        return pd.DataFrame(
            {
                "classifier_fooled": self.classifier(after).argmax(dim=1) == targets,
                "independent_agreement": self.svm.predict(after.numpy()) == targets.numpy(),
                "distance_to_data": distances.topk(5, largest=False).values.mean(dim=1),
                "pixels_changed": (after - before).abs().sum(dim=1),
            }
        )
