"""Gives each image of a manifest its split."""

import numpy as np

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._holding_out import hold_out, hold_out_groups, joined
from scae_jax.data._own.manifest import Entry
from scae_jax.data._own.names import TEST, TRAIN, VALIDATION, counted, some
from scae_jax.data._windows import Windows, hold_out_windows


def scorable(entries: list[Entry], reading: Reading) -> np.ndarray:
    """The rows of all but held-out images without labels, such as a competition's test images."""
    is_left = np.array([x.labels is None and x.split in (VALIDATION, TEST) for x in entries], bool)
    is_left &= any(entry.labels and entry.split in (TRAIN, "") for entry in entries)
    if left := [entries[row].name for row in np.flatnonzero(is_left)]:
        images = counted(len(left), "held-out image")
        reading.warn(f"Left out {images}, which cannot be scored without labels: {some(left)}.")
    return np.flatnonzero(~is_left)


def splits_of_entries(
    entries: list[Entry],
    labels: np.ndarray | None,
    copies: np.ndarray,
    windows: Windows | None,
    reading: Reading,
) -> np.ndarray:
    """Those that are given, or else a share of each class for testing. Empty if it is left out."""
    splits = np.array([entry.split or TRAIN for entry in entries], object)
    if len(set(splits)) > 1:
        return _as_given(splits, reading)
    share, held = reading.config.test_share, np.zeros(len(entries), bool)
    if labels is None or not share:  # Without labels there is no score.
        return np.full(len(entries), TRAIN)
    known = np.array([entry.labels is not None for entry in entries])
    names = np.array([entry.group for entry in entries], object)
    held[known], what = hold_out(labels[known], share), f"{100 * share:g}% of each class is"
    is_train, is_wanted = ~held, held.any()
    if is_wanted and windows:
        is_train, held = hold_out_windows(windows, names, labels, share, known)
        what = f"about {what}, in windows that overlap none of training's,"
    elif is_wanted and (groups := joined(names, copies)) is not None:
        held = hold_out_groups(groups, labels, share, known)
        is_train, what = ~held, f"about {what}, with groups and copies kept whole,"
    if is_wanted and not held.any() and any(names):
        raise InputError(
            "No group can be held out without taking a whole class from training. Set "
            f"{reading.field('group_column', 'none')} to split within groups, or "
            f"{reading.field('test_share', 0)} to hold out none."
        )
    if left := int((~is_train & ~held).sum()):
        reading.say(f"Left out {counted(left, 'window')} between the splits.")
    if held.any():
        reading.say(f"No test set is given, so {what} held out ({reading.field('test_share')}).")
    else:
        reading.warn("The classes have too few different images to hold any out.")
    return np.where(held, TEST, np.where(is_train, TRAIN, ""))


def _as_given(splits: np.ndarray, reading: Reading) -> np.ndarray:
    if TRAIN not in splits:
        raise InputError(
            "There are validation and test images, but none to train on. Add some, or leave out "
            f"one of the two with {reading.field('exclude')}."
        )
    if TEST not in splits:
        reading.say("There is no test set, so the validation images are scored as one.")
        return np.where(splits == VALIDATION, TEST, TRAIN)
    return splits
