"""Groups of neighbours, by spectral clustering (Ng, Jordan and Weiss, 2001)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from scae_jax.data import _storage
from scae_jax.data._dataset import sample_rows
from scae_jax.evaluation._clustering import fit_centres, nearest_centre

_CANDIDATES, _MOST_VECTORS = 6, 64
_COMPONENTS = 40
_MOST_EXACT = 60_000  # Rows, all of which the PCA holds.
_SHARPENING = 1.3  # At 1, settling would blur all groups into one.
_NEGLIGIBLE = 1e-4  # Of a row's share in a group. Without these, a thousand groups stay sparse.

Links = Any  # A symmetric sparse matrix.


def directions(features: np.ndarray) -> np.ndarray:
    """Of each row from the mean, at length 1."""
    return np.asarray(normalize(features - features.mean(axis=0), copy=False))


def centred_pixels(images: np.ndarray) -> np.ndarray:
    """The principal components of [N, H, W, C] images, each rolled to put its ink mid-frame."""
    is_exact = len(images) <= _MOST_EXACT
    fitted = np.arange(len(images)) if is_exact else sample_rows(len(images), _MOST_EXACT)
    rows = _storage.take(images, fitted, _centred)
    size = min(_COMPONENTS, *rows.shape)
    analysis = PCA(size, copy=False, svd_solver="randomized", random_state=0)
    with np.errstate(invalid="ignore"):  # Images that are all alike have no variance to share out.
        components = np.asarray(analysis.fit_transform(rows))
    if is_exact:
        return components
    del rows
    return _storage.take(images, np.arange(len(images)), lambda x: analysis.transform(_centred(x)))


def _centred(images: np.ndarray) -> np.ndarray:
    ink, centred = images.sum(axis=3), np.empty(images.shape, np.result_type(images, np.float32))
    offsets = [
        ink.sum(axis=3 - axis) @ (np.arange(size) - (size - 1) / 2) / (ink.sum(axis=(1, 2)) + 1e-6)
        for axis, size in enumerate(ink.shape[1:], 1)
    ]
    for row, offset in enumerate(np.rint(offsets).astype(int).T):
        centred[row] = np.roll(images[row], -offset, (0, 1))
    return centred.reshape(len(images), -1)


def link_neighbours(features: np.ndarray, neighbours: int) -> Links:
    """Links each row to its nearest others, and those back to it."""
    if len(features) == 1:
        return sparse.csr_matrix(np.ones((1, 1)))
    links = kneighbors_graph(features, min(neighbours, len(features) - 1))
    return links + links.T


def linked_groups(links: Links, groups: int) -> np.ndarray:
    """Each row's group. Unlike k-means, it follows classes that are long or curved.

    With just one eigenvector for each group, it may halve one class and join two others. So it
    tries up to twice as many, and keeps the grouping of the highest modularity.
    """
    rows = links.shape[0]
    if rows <= groups:
        return np.arange(rows)
    weights = sparse.diags(np.ravel(links.sum(axis=1)) ** -0.5)
    most, start = min(2 * groups, rows - 1, _MOST_VECTORS), np.random.RandomState(0).rand(rows)
    # At a looser tolerance it misses the equal eigenvalues of groups that nothing links.
    _, vectors = eigsh(weights @ links @ weights, most, which="LA", v0=start)
    candidates = []
    for count in np.unique(np.linspace(min(groups, most), most, _CANDIDATES).astype(int)):
        leading = normalize(vectors[:, -count:])
        candidates.append(nearest_centre(leading, fit_centres(leading, groups))[0])
    return max(candidates, key=lambda found: modularity(between(links, found)))


def settle(links: Links, found: np.ndarray, rounds: int) -> np.ndarray:
    """Rows take on their neighbours' groups, which moves borders to where links are few."""
    shares = _members(found)
    for _ in range(rounds):
        shares = normalize((links @ shares).power(_SHARPENING), "l1")
        shares.data[shares.data < _NEGLIGIBLE] = 0
        shares.eliminate_zeros()
    return np.ravel(shares.argmax(axis=1))


def support(links: Links, found: np.ndarray) -> np.ndarray:
    """The share of each row's links that stay within its group."""
    members = _members(found)
    return np.ravel(members.multiply(links @ members).sum(axis=1)) / np.ravel(links.sum(axis=1))


def between(links: Links, found: np.ndarray) -> np.ndarray:
    """[G, G]: the share of all links that run between each two groups."""
    members = _members(found)
    return np.asarray((members.T @ links @ members).toarray() / links.sum())


def modularity(shares: np.ndarray) -> float:
    """The share of links that stay within a group, less what chance would give."""
    return float(shares.trace() - np.square(shares.sum(axis=0)).sum())


def _members(found: np.ndarray) -> Links:
    return sparse.csr_matrix((np.ones(len(found)), (np.arange(len(found)), found)))
