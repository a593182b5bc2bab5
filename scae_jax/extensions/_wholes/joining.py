"""Joins many small objects into classes, so that few links between neighbours are cut.

The measure is modularity (Newman and Girvan, 2004): the share of links that stay within a class,
less what chance would give.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from scae_jax.extensions._grouping import Links, between, modularity, settle

HARDLY_ANY = 0.002  # As a share of the links.
_SMALLEST = 0.1  # Of an even share. A smaller island is a few odd images, and no class.
_SETTLING, _MOST_STARTS, _MOST_VECTORS = 5, 24, 64


def join(links: Links, contests: Sequence[np.ndarray], classes: int, spare: int) -> np.ndarray:
    """Each figure's class. Each contest gives every figure an object, and the best one is kept.

    Modularity favours classes of one size. So `spare` more are made, and the closest then merged;
    and islands that far fewer links join are the classes, however unequal they are.
    """

    def objects_of(winners: np.ndarray) -> np.ndarray:
        objects = _renumbered(settle(links, winners, _SETTLING))
        return objects if objects.max() >= classes - 1 else _renumbered(winners)

    def classes_of(objects: np.ndarray) -> np.ndarray:
        joined = _best_groups(between(links, objects), classes + spare)[objects]
        settled = _renumbered(settle(links, joined, _SETTLING))
        return settled if settled.max() >= joined.max() else joined  # No class may vanish.

    objects = [objects_of(winners) for winners in contests]
    found = max(map(classes_of, objects), key=lambda found: modularity(between(links, found)))
    while found.max() >= classes:
        closeness = _normalised(between(links, found))
        np.fill_diagonal(closeness, -1)
        first, second = np.unravel_index(closeness.argmax(), closeness.shape)
        found = _renumbered(np.where(found == first, second, found))
    if share_cut(links, found) <= HARDLY_ANY:
        return found
    islands = _islands(between(links, objects[0]), classes)[objects[0]]
    is_large = np.bincount(islands, minlength=classes).min() >= _SMALLEST * len(found) / classes
    is_cleaner = _normalised_cut(links, islands) < _normalised_cut(links, found) / 2
    return (
        islands if is_large and (is_cleaner or share_cut(links, islands) <= HARDLY_ANY) else found
    )


def share_cut(links: Links, found: np.ndarray) -> float:
    return float(1 - between(links, found).trace())


def _normalised_cut(links: Links, found: np.ndarray) -> float:
    """The mean share of a class's links that leave it (Shi and Malik, 2000)."""
    return float(1 - _normalised(between(links, found)).diagonal().mean())


def _renumbered(found: np.ndarray) -> np.ndarray:
    return np.asarray(np.unique(found, return_inverse=True)[1])


def _normalised(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares / np.sqrt(np.outer(shares.sum(axis=0), shares.sum(axis=0))))


def _islands(shares: np.ndarray, count: int) -> np.ndarray:
    """The groups of objects that the weakest links join, by single linkage."""
    tree = hierarchy.linkage(squareform(1 - _normalised(shares), checks=False), "single")
    return _renumbered(hierarchy.fcluster(tree, count, "maxclust"))


def _best_groups(shares: np.ndarray, count: int) -> np.ndarray:
    """Of the objects, between which these shares of the links run. Each start is spectral."""
    if len(shares) <= count:
        return np.arange(len(shares))
    vectors, candidates = np.linalg.eigh(_normalised(shares))[1], []
    for start in range(np.clip(10 * _MOST_STARTS // count, 1, _MOST_STARTS)):
        leading = normalize(vectors[:, -min(count + start % (count + 1), _MOST_VECTORS) :])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Too few objects differ.
            k_means = KMeans(count, n_init=1, random_state=start)
            groups = k_means.fit_predict(leading, sample_weight=shares.sum(axis=0))
        candidates.append(_improved(shares, _renumbered(groups)))
    links = sparse.csr_matrix(shares)
    return max(candidates, key=lambda groups: modularity(between(links, groups)))


def _improved(shares: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Moves one object at a time to the group where it adds most, until none would move."""
    gains = shares - np.outer(shares.sum(axis=0), shares.sum(axis=0))
    np.fill_diagonal(gains, 0)
    pulls, sizes = gains @ np.eye(groups.max() + 1)[groups], np.bincount(groups)
    has_moved = True
    while has_moved:
        has_moved = False
        for moved, old in enumerate(groups):
            new = pulls[moved].argmax()
            if sizes[old] > 1 and pulls[moved, new] > pulls[moved, old] + 1e-12:
                pulls[:, [old, new]] += gains[moved, :, None] * [-1, 1]
                sizes[[old, new]] += [-1, 1]
                groups[moved], has_moved = new, True
    return groups
