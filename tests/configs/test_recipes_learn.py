"""Each recipe for users' data learns classes that differ only in what its training disturbs."""

import numpy as np
import pytest

import scae_jax

LABELS, TIMES = np.arange(600) % 2, np.arange(400)
SECOND = LABELS[:, None]
SMALL = {"data.image_size": 36, "data.canvas": 32, "data.max_shift": 2, "model.channels": 32}


def peaks(random):
    return np.exp(-((TIMES - 150 - 6 * SECOND) ** 2) / 8) + random.normal(0, 0.02, (600, 400))


def hisses(random):
    waves = np.sin(TIMES / 9 + random.uniform(0, 7, (600, 1)))
    return waves + (0.02 + 0.04 * SECOND) * random.normal(size=waves.shape)


def stripes(random):
    wave = np.sin(2 * np.arange(9) + random.uniform(0, 7, (600, 1)))
    across_or_down = np.where(SECOND[..., None], wave[:, :, None], wave[:, None, :])
    return across_or_down[..., None] + random.normal(0, 0.3, (600, 9, 9, 6))


def wedges(change):
    def draw(random):
        images = random.integers(0, 40, (600, 36, 36))
        for image, label in zip(images, LABELS, strict=True):
            top = random.integers(6, 12)
            image[top : top + 16, 10:26] += 200 * np.tri(16, dtype=int)
            image[:] = change(image) if label else image
        return images.astype(np.uint8)

    return draw


LARGE = scae_jax.EmLargeImageClassifier(steps=200, settings=SMALL)
IMAGES = scae_jax.EmCapsuleClassifier(steps=300, settings={"model.channels": 16})
CASES = {
    "slid": (scae_jax.EmSignalClassifier(steps=300), peaks),
    "noisy": (scae_jax.EmSignalClassifier(steps=300), hisses),
    "turned": (scae_jax.EmBandClassifier(steps=300), stripes),
    "mirrored": (LARGE, wedges(np.fliplr)),
    "dimmed": (LARGE, wedges(lambda x: x * 0.7)),
    "inverted": (IMAGES, wedges(lambda x: 255 - x)),
    "shifted": (LARGE, wedges(lambda x: np.roll(x, 2, axis=1))),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_class_is_learned_though_training_disturbs_it(case):
    classifier, draw = CASES[case]
    examples = draw(np.random.default_rng(0))
    assert classifier.fit(examples[:400], LABELS[:400]).score(examples[400:], LABELS[400:]) > 0.95
