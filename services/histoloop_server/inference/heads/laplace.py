"""A self-trained, class-balanced logistic head with a Laplace posterior, and a discriminant for novel patches."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from histoloop_server.arrays import Floats, Integers
from histoloop_server.class_weights import balancing_weights
from histoloop_server.inference.heads.discriminant import discriminant
from histoloop_server.inference.heads.posterior import Network, TrainingSet

_PRIOR_VARIANCE = 0.3
_CONFIDENT_SHARE = 0.7
_DRAWS = 32
# Fewer patches say too little about their spread in 128 directions.
_LEAST_FOR_DISCRIMINANT = 500
# With far fewer labels than weights the posterior is nearly the prior, and its full spread would
# make every prediction look like a guess.
_NOISE_SCALE = 0.15
# Balanced weights do not make up for a rare class's unseen variety, so its logit gains this, over its labels.
_RARE_BONUS = 4
# The labels for each class, on average, from which a class that has only a few is known to be rare.
_AMPLE_LABELS = 25


def fit(data: TrainingSet, seed: int, plain: float = False) -> Network:
    """If `plain`, it has neither the bonus for rare classes nor the discriminant."""
    inputs, weights = (
        _with_bias(data.labelled.smooth),
        balancing_weights(data.targets) * (data.label_count / len(data.targets)),
    )
    mean = _most_probable(inputs, data.targets, weights, np.zeros((data.class_count, inputs.shape[1])))
    guessed_inputs, guesses = _confident(unlabelled := _with_bias(data.unlabelled.smooth), mean)
    if len(guesses):
        # Together, the guesses weigh as much as the real labels.
        guess_weights = balancing_weights(guesses) * data.label_count / len(guesses)
        mean = _most_probable(
            np.concatenate([inputs, guessed_inputs]),
            np.concatenate([data.targets, guesses]),
            np.concatenate([weights, guess_weights]),
            mean,
        )
    # Only real labels may narrow the posterior.
    noise = _NOISE_SCALE * laplace_noise(inputs, weights, mean, _DRAWS // 2, np.random.default_rng(seed))
    draws = np.concatenate([mean + noise, mean - noise]).astype(np.float32)
    if plain:
        return Network([draws])
    counts = np.bincount(data.targets[: data.label_count], minlength=data.class_count)
    bonus = _RARE_BONUS * min(1, counts.mean() / _AMPLE_LABELS) ** 2 / np.maximum(counts, 1)
    draws[..., -1] += bonus
    if data.label_count + len(unlabelled) < _LEAST_FOR_DISCRIMINANT:
        return Network([draws])
    everything = np.concatenate([data.labelled.unit, data.unlabelled.unit])
    far = discriminant(everything, np.concatenate([data.targets, (unlabelled @ mean.T).argmax(axis=1)]))
    far[..., -1] += bonus
    return Network([draws], far)


def predicted(vectors: Floats, targets: Integers, queries: Floats) -> Floats:
    """(queries, classes), from the balanced regression alone."""
    start = np.zeros((targets.max() + 1, vectors.shape[1] + 1))
    mean = _most_probable(_with_bias(vectors), targets, balancing_weights(targets), start)
    return np.asarray(softmax(mean @ _with_bias(queries).T, axis=0).T)


def laplace_noise(inputs: Floats, weights: Floats, mean: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws from N(0, H⁻¹), (count, classes, inputs), where H is the Hessian of the loss at `mean`.

    If b ~ N(0, H) then H⁻¹b ~ N(0, H⁻¹). Conjugate gradients solve for it without forming H, which
    for 40 classes would be 5,000 wide.
    """
    p = softmax(mean @ inputs.T, axis=0)
    weighted = p * weights

    def hessian_times(vectors: Floats) -> Floats:
        logits = _times(vectors, inputs.T)
        centred = logits - (p * logits).sum(axis=1, keepdims=True)
        return _times(weighted * centred, inputs) + vectors / _PRIOR_VARIANCE

    # For each label, √p·ε − p·Σ√p·ε has the softmax's curvature, diag(p) − ppᵀ, as its covariance.
    scaled = np.sqrt(weighted) * rng.standard_normal((count, *p.shape), np.float32)
    residual = _times(scaled - p * scaled.sum(axis=1, keepdims=True), inputs)
    residual += rng.standard_normal(residual.shape, np.float32) / _PRIOR_VARIANCE**0.5

    solution, direction, size = np.zeros_like(residual), residual.copy(), _dot(residual, residual)
    small = 1e-6 * size.min()
    for _ in range(200):
        bent = hessian_times(direction)
        step = size / _dot(direction, bent)
        solution += step * direction
        residual -= step * bent
        size, previous = _dot(residual, residual), size
        if size.max() < small:
            break
        direction = residual + size / previous * direction
    return solution


def _most_probable(inputs: Floats, targets: Integers, weights: Floats, start: Floats) -> Floats:
    """The (classes, inputs) weights that minimise the weighted cross-entropy plus the Gaussian prior's term."""
    rows = np.arange(len(targets))

    def loss(flat: Floats) -> tuple[float, Floats]:
        logits = flat.reshape(start.shape).astype(np.float32) @ inputs.T
        logits -= logits.max(axis=0)
        errors = np.exp(logits)
        totals = errors.sum(axis=0)
        cross_entropy = weights.astype(np.float64) @ (np.log(totals) - logits[targets, rows])
        errors *= weights / totals
        errors[targets, rows] -= weights
        gradient = (errors @ inputs).ravel() + flat / _PRIOR_VARIANCE
        return float(cross_entropy + flat @ flat / (2 * _PRIOR_VARIANCE)), gradient

    best = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": 1e-7})
    return np.asarray(best.x, np.float32).reshape(start.shape)


def _confident(inputs: Floats, mean: Floats) -> tuple[Floats, Integers]:
    """The most confident share of each predicted class, with that class."""
    p = softmax(mean @ inputs.T, axis=0)
    guesses, order = p.argmax(axis=0), np.argsort(-p.max(axis=0), kind="stable")
    by_class = [order[guesses[order] == target] for target in range(len(mean))]
    kept = np.concatenate([rows[: int(_CONFIDENT_SHARE * len(rows))] for rows in by_class])
    return inputs[kept], guesses[kept]


def _with_bias(vectors: Floats) -> Floats:
    return np.hstack([vectors, np.ones((len(vectors), 1))], dtype=np.float32)


def _times(stack: Floats, matrix: Floats) -> Floats:
    """stack @ matrix as one product, not one for each draw."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray((a * b).sum(axis=(1, 2), keepdims=True))
