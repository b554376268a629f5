"""Take the padding out of a batch of sequences, work on the real tokens, and pad them again."""

from timeit import repeat

import numpy as np

import pxops as px

LONGEST, WIDTH = 256, 128


def generate(batch):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, LONGEST + 1, batch)
    attention_mask = (np.arange(LONGEST) < lengths[:, None]).astype(np.int64)
    return rng.random((batch, LONGEST, WIDTH), np.float32), attention_mask


def layer(tokens):
    """Stands for the work that is not worth doing on padding."""
    tokens *= 0.5
    return tokens


def with_numpy(hidden, attention_mask):
    real = attention_mask.astype(bool)
    padded = np.zeros_like(hidden)
    padded[real] = layer(hidden[real])
    return padded


def with_pxops(hidden, attention_mask):
    real = px.Mask(attention_mask)
    return real.decompress(layer(real.compress(hidden)))


def main(batch=512):
    hidden, mask = generate(batch)
    np.testing.assert_array_equal(with_pxops(hidden, mask), with_numpy(hidden, mask), strict=True)
    print(f"{px.count_nonzero(mask):,} real tokens in {batch} sequences padded to {LONGEST}")
    theirs = min(repeat(lambda: with_numpy(hidden, mask), number=1, repeat=5))
    ours = min(repeat(lambda: with_pxops(hidden, mask), number=1, repeat=5))
    print(f"NumPy {theirs * 1e3:.1f} ms, pxops {ours * 1e3:.1f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
