"""The programs in examples/, on little data. Each checks itself against its NumPy original."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pxops as px

EXAMPLES = Path(__file__).parents[2] / "examples"
PLAIN = "heat_map"
SIZES = {"backpropagation": 200, "cloud_mask": 201, "point_cloud": 50_001, "token_batch": 5}


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {PLAIN}))
def test_example_runs_on_kernels_and_prints_both_times(name, capsys, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    load(name).main(SIZES[name])
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert re.fullmatch(r"NumPy [\d.]+ ms, pxops [\d.]+ ms, ratio [\d.]+", last_line)


def test_the_plain_example_prints_the_same_under_the_patch(capsys):
    load(PLAIN).main(500)
    with px.patch_numpy():
        load(PLAIN).main(500)
    plain, _, patched, _ = capsys.readouterr().out.splitlines()
    assert patched == plain


def test_the_network_learns():
    example = load("backpropagation")
    losses, _ = example.train(example.with_pxops, *example.generate(200))
    assert losses[-1] < losses[0] / 20


@pytest.mark.parametrize("layer", [0, 1])
def test_the_networks_gradients_match_finite_differences(layer):
    example = load("backpropagation")
    x, targets, weights = example.generate(50)
    direction, step = np.random.default_rng(0).standard_normal(weights[layer].shape), 1e-7

    def at(distance):
        moved = [weight.astype(np.float64) for weight in weights]
        moved[layer] += distance * direction
        return example.with_pxops(x, targets, *moved)

    slope = (at(step)[0] - at(-step)[0]) / (2 * step)
    assert np.vdot(at(0)[1 + layer], direction) == pytest.approx(slope, rel=1e-6)
