"""Train a small network by hand-written backpropagation, on targets of which some are missing.

The network is one ReLU layer, whose output is joined with the input and fed to a linear layer.
"""

from time import perf_counter

import numpy as np

import pxops as px

INPUTS, HIDDEN, OUTPUTS, RATE = 4, 32, 4, 0.3


def generate(count):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((count, INPUTS), np.float32)
    targets = np.abs(x) + 0.5 * x[:, ::-1]
    targets[rng.random(targets.shape) < 0.4] = np.nan
    shapes = (INPUTS, HIDDEN), (HIDDEN + INPUTS, OUTPUTS)
    return x, targets, [0.2 * rng.standard_normal(shape, np.float32) for shape in shapes]


def with_numpy(x, targets, w1, w2):
    """The loss, and its gradients for the two layers' weights."""
    known = ~np.isnan(targets)
    z = x @ w1
    active = z > 0
    features = np.concatenate([np.where(active, z, 0), x], axis=1)
    prediction = features @ w2
    error = prediction[known] - targets[known]

    prediction_grad = np.zeros_like(prediction)
    prediction_grad[known] = 2 * error / error.size
    features_grad = prediction_grad @ w2.T
    z_grad = np.where(active, features_grad[:, :HIDDEN], 0)
    return np.mean(error**2), x.T @ z_grad, features.T @ prediction_grad


def with_pxops(x, targets, w1, w2):
    """The same. Each step of the forward pass has its `_grad` in the backward one."""
    known = ~px.Mask.isnan(targets)
    z = x @ w1
    active = px.Mask.compare(z, ">", 0)
    pieces = [px.where(active, z, 0), x]
    features = px.concatenate(pieces, axis=1)
    prediction = features @ w2
    error = px.masked_select(prediction, known) - px.masked_select(targets, known)

    prediction_grad = px.masked_select_grad(prediction, known, 2 * error / error.size)
    features_grad = prediction_grad @ w2.T
    hidden_grad, _ = px.concatenate_grad(pieces, features_grad, axis=1, needs=(True, False))
    z_grad, _ = px.where_grad(active, z, 0, hidden_grad, needs=(True, False))
    return np.mean(error**2), x.T @ z_grad, features.T @ prediction_grad


def train(step, x, targets, weights, steps=100):
    """The loss at each step, and the seconds that all took."""
    w1, w2 = weights
    losses, start = [], perf_counter()
    for _ in range(steps):
        loss, w1_grad, w2_grad = step(x, targets, w1, w2)
        w1, w2 = w1 - RATE * w1_grad, w2 - RATE * w2_grad
        losses.append(loss)
    return losses, perf_counter() - start


def main(count=4000):
    data = generate(count)
    expected, theirs = train(with_numpy, *data)
    losses, ours = train(with_pxops, *data)
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps")
    print(f"NumPy {theirs * 1e3:.1f} ms, pxops {ours * 1e3:.1f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
