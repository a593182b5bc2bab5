"""Gives each image of a manifest its split."""

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data._config import Reading
from scae_jax.data._holding_out import hold_out, hold_out_groups, joined
from scae_jax.data._own.manifest import Entry
from scae_jax.data._own.names import TEST, TRAIN, VALIDATION, counted, some


def scorable(entries: list[Entry], reading: Reading) -> np.ndarray:
    """The rows of all but held-out images without labels, such as a competition's test images."""
    is_left = np.array([x.labels is None and x.split in (VALIDATION, TEST) for x in entries], bool)
    is_left &= any(entry.labels and entry.split in (TRAIN, "") for entry in entries)
    if left := [entries[row].name for row in np.flatnonzero(is_left)]:
        images = counted(len(left), "held-out image")
        reading.warn(f"Left out {images}, which cannot be scored without labels: {some(left)}.")
    return np.flatnonzero(~is_left)


def splits_of_entries(
    entries: list[Entry], labels: np.ndarray | None, copies: np.ndarray, reading: Reading
) -> np.ndarray:
    """Those that are given, or else a share of each class for testing."""
    splits = np.array([entry.split or TRAIN for entry in entries], object)
    if len(present := set(splits)) == 1:
        return np.where(_held_out(entries, labels, copies, reading), TEST, TRAIN)
    if TRAIN not in present:
        raise InputError(
            "There are validation and test images, but none to train on. Add some, or leave out "
            f"one of the two with {reading.field('exclude')}."
        )
    if TEST not in present:
        reading.say("There is no test set, so the validation images are scored as one.")
        return np.where(splits == VALIDATION, TEST, TRAIN)
    return splits


def _held_out(
    entries: list[Entry], labels: np.ndarray | None, copies: np.ndarray, reading: Reading
) -> np.ndarray:
    share, held = reading.config.test_share, np.zeros(len(entries), bool)
    if labels is None or not share:  # Without labels there is no score.
        return held
    known = np.array([entry.labels is not None for entry in entries])
    names = np.array([entry.group for entry in entries], object)
    held[known], what = hold_out(labels[known], share), f"{100 * share:g}% of each class is"
    if held.any() and (groups := joined(names, copies)) is not None:
        held = hold_out_groups(groups, labels, share, known)
        what = f"about {what}, with groups and copies kept whole,"
        if not held.any() and any(names):
            raise InputError(
                "No group can be held out without taking a whole class from training. Set "
                f"{reading.field('group_column', 'none')} to split single images, or "
                f"{reading.field('test_share', 0)} to hold out none."
            )
    if held.any():
        reading.say(f"No test set is given, so {what} held out ({reading.field('test_share')}).")
    else:
        reading.warn("The classes have too few different images to hold any out.")
    return held
