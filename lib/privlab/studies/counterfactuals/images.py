"""Counterfactuals for 8 × 8 digits: the models, and four ways to change a classifier's mind."""

from collections.abc import Callable, Iterator

import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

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
    """The classifier to explain, a variational autoencoder (VAE), and a GAN's generator."""

    def __init__(self) -> None:
        super().__init__()
        self.classifier = perceptron(64, 64, 10)
        self.encoder = perceptron(64, 128, 2 * LATENT)  # a mean and a log-variance
        self.decoder = perceptron(LATENT, 128, 64).append(nn.Sigmoid())
        self.generator = perceptron(LATENT, 128, 128, 64).append(nn.Sigmoid())


def _batches(count: int, epochs: int, size: int, label: str) -> Iterator[Tensor]:
    for _ in track(range(epochs), label):
        yield from torch.randperm(count).split(size)


def vae_loss(models: Models, images: Tensor, beta: float = 0.3) -> Tensor:
    """Reconstruction error, plus β times the divergence of each code from N(0, I)."""
    mean, log_variance = models.encoder(images).chunk(2, dim=1)
    codes = mean + torch.randn_like(mean) * (log_variance / 2).exp()
    error = nn.functional.binary_cross_entropy(models.decoder(codes), images, reduction="sum")
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
    return (error + beta * divergence) / len(images)


def _train_gan(generator: nn.Module, images: Tensor, epochs: int) -> None:
    discriminator = perceptron(64, 128, 1)
    g_optimiser = torch.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.99))
    d_optimiser = torch.optim.Adam(discriminator.parameters(), lr=2e-3, betas=(0.5, 0.99))
    for batch in _batches(len(images), epochs, 64, "GAN"):
        fakes = generator(torch.randn(len(batch), LATENT, dtype=images.dtype))
        # Without noise the discriminator wins, merely because real pixels come in 17 exact shades.
        real, fake = (x + 0.1 * torch.randn_like(x) for x in (images[batch], fakes))
        errors = softplus(-discriminator(real)) + softplus(discriminator(fake.detach()))
        step(d_optimiser, errors.mean())
        step(g_optimiser, softplus(-discriminator(fake)).mean())


def train_models(images: Tensor, labels: Tensor, epochs: int, seed: int) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    models = Models()
    # Without weight decay the classifier is sure of itself a hair beyond its boundary, and every
    # search stops there, at an image halfway between two digits.
    optimiser = torch.optim.Adam([*models.encoder.parameters(), *models.decoder.parameters()], 3e-3)
    optimiser.add_param_group({"params": models.classifier.parameters(), "weight_decay": 1e-3})
    for batch in _batches(len(images), epochs, 128, "classifier and VAE"):
        # The two losses share no weight, so their sum trains each model as if it were alone.
        classifying = cross_entropy(models.classifier(images[batch]), labels[batch])
        step(optimiser, classifying + vae_loss(models, images[batch]))
    _train_gan(models.generator, images, epochs)
    return models.state_dict()


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int = 300) -> Tensor:
    point = start.detach().clone().requires_grad_()
    optimiser = torch.optim.Adam([point], lr=0.1)
    for _ in range(steps):
        step(optimiser, loss(point))
    return point.detach()


def latent_search(
    classifier: nn.Module, decode: Callable, start: Tensor, images: Tensor, targets: Tensor
) -> Tensor:
    """Move a code z, rather than the pixels, until its image G(z) gets the target label."""

    def loss(codes: Tensor) -> Tensor:
        drawn = decode(codes)  # (images, 64)
        wrong = cross_entropy(classifier(drawn), targets, reduction="sum")
        return wrong + 0.1 * (drawn - images).abs().sum() + 0.05 * codes.square().sum()

    return decode(minimise(loss, start))


def pixel_descent(classifier: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
    """The same objective with no generative model: any pixel may take any shade."""
    point = images.clone().requires_grad_()
    optimiser = torch.optim.Adam([point], lr=0.02)
    for _ in range(300):
        wrong = cross_entropy(classifier(point), targets, reduction="sum")
        step(optimiser, wrong + 0.1 * (point - images).abs().sum())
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


def invert(generator: nn.Module, images: Tensor, seed: int) -> Tensor:
    """A GAN has no encoder, so search for each image's code, from the best of 1,000 guesses."""
    random = torch.Generator().manual_seed(seed)
    guesses = torch.randn(1000, LATENT, dtype=images.dtype, generator=random)
    start = guesses[torch.cdist(images, generator(guesses)).argmin(dim=1)]
    return minimise(lambda codes: (generator(codes) - images).square().sum(), start, steps=100)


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
