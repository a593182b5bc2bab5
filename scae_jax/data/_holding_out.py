"""Chooses which examples are kept out of training. The choice is random, and always the same."""

import collections
import hashlib
from collections.abc import Iterable

import numpy as np
import scipy

from scae_jax.data._lazy import sketched


def copies_in(batches: Iterable[np.ndarray]) -> np.ndarray:
    """For each image, the row of the first one that has the same pixels."""
    images = (image for batch in batches for image in sketched(batch))
    firsts: dict[bytes, int] = {}
    keys = (hashlib.blake2b(x.tobytes(), digest_size=16).digest() for x in images)
    return np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], int)


def joined(groups: np.ndarray | None, copies: np.ndarray) -> np.ndarray | None:
    """Numbers the groups, with those that share a copy as one. None if each image is alone."""
    rows = np.arange(len(copies))
    names = np.full(len(rows), "") if groups is None else groups
    _, firsts, numbers = np.unique(names, return_index=True, return_inverse=True)
    is_alone = names == ""
    if (copies == rows).all() and (is_alone.all() or not is_alone.any()):
        return None if is_alone.all() else numbers
    ends = np.tile(rows, 2), np.concatenate([copies, np.where(is_alone, rows, firsts[numbers])])
    links = scipy.sparse.coo_array((np.ones(2 * len(rows)), ends), shape=(len(rows), len(rows)))
    return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1])


def hold_out(labels: np.ndarray, share: float) -> np.ndarray:
    """A share of each class, but never all of it."""
    held, classes = np.zeros(len(labels), bool), one_class_each(labels)
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(classes[order], kind="stable")]
    for members in np.split(order, np.cumsum(np.bincount(classes))[:-1]):
        held[members[: min(len(members) - 1, int(share * len(members) + 0.5))]] = True
    return held


def hold_out_groups(
    groups: np.ndarray, labels: np.ndarray | None, share: float, counts: np.ndarray
) -> np.ndarray:
    """Whole groups, that come near a share of each class and leave some of each to train on.

    Only the images that `counts` marks are counted, and the others go with their groups.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    classes = np.zeros(len(groups), int) if labels is None else one_class_each(labels)
    members = [collections.Counter[int]() for _ in range(numbers.max() + 1)]
    for group, label in zip(numbers[counts].tolist(), classes[counts].tolist(), strict=True):
        members[group][label] += 1
    sizes = np.bincount(classes[counts])
    aims, held, chosen = np.floor(share * sizes + 0.5), np.zeros_like(sizes), []
    for group in np.random.RandomState(0).permutation(len(members)):
        own, added = list(members[group]), np.array(list(members[group].values()), int)
        before, after = held[own], held[own] + added
        is_nearer = np.abs(after - aims[own]).sum() < np.abs(before - aims[own]).sum()
        is_first = ((before == 0) & (aims[own] > 0)).any()
        if (is_nearer or is_first) and (after < sizes[own]).all():
            held[own] = after
            chosen.append(group)
    return np.isin(numbers, chosen)


def one_class_each(labels: np.ndarray) -> np.ndarray:
    """An image with several labels counts for the rarest of them."""
    if labels.ndim == 1:
        return labels
    rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
    return np.asarray(labels[:, rarest_first].argmax(axis=1))
