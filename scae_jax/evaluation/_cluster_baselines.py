"""What clusters must beat: k-means and spectral clustering, on pixels and on edges."""

import jax
import numpy as np

from scae_jax.data import Split
from scae_jax.evaluation._clustering import fit_centres, nearest_centre, quietly
from scae_jax.evaluation._descriptors import hog, pixels
from scae_jax.evaluation._graph import Links
from scae_jax.evaluation._turning import turned_neighbours, turns_and_mirrors

NAMES = {
    "pixels": "k-means on pixels",
    "hog": "k-means on HOG",
    "pixels_spectral": "spectral clustering on pixels",
    "hog_spectral": "spectral clustering on HOG",
    "turned": "neighbours at their best angle",
}
_COMPONENTS, _NEIGHBOURS, _MOST_VECTORS = 100, 10, 100


def baseline_clusters(train: np.ndarray, scored: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Each baseline's clusters of the scored images, by the keys of `NAMES`.

    The angle is searched only for images that do not stand upright.
    """
    from scipy import stats
    from sklearn.decomposition import PCA
    from sklearn.neighbors import KNeighborsClassifier

    found = {}
    for name, describe in ("pixels", pixels), ("hog", hog):
        with quietly():  # Of images that are alike, or unlinked.
            fitted, held = (Split(x).map_images(describe) for x in (train, scored))
            analysis = PCA(min(_COMPONENTS, *fitted.shape), svd_solver="randomized", random_state=0)
            fitted, held = analysis.fit_transform(fitted), analysis.transform(held)
            found[name] = nearest_centre(held, fit_centres(fitted, count))[0]
            if len(train) > max(count, _NEIGHBOURS):
                voters = KNeighborsClassifier(_NEIGHBOURS).fit(fitted, _spectral(fitted, count))
                found[f"{name}_spectral"] = voters.predict(held)
    if len(train) > max(count, _NEIGHBOURS) and turns_and_mirrors(train)[0]:
        own, near = turned_neighbours(train, scored, _NEIGHBOURS + 1)
        links = Links(own[:, 1:], np.ones(_NEIGHBOURS, np.float32))
        classes = jax.jit(Links.divide, static_argnums=2)(links, jax.random.key(0), count).members
        found["turned"] = stats.mode(np.asarray(classes)[near], axis=1).mode
    return found


def _spectral(features: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import SpectralClustering

    clustering = SpectralClustering(
        count,
        n_components=min(count, _MOST_VECTORS),
        affinity="nearest_neighbors",
        n_neighbors=_NEIGHBOURS,
        eigen_solver="lobpcg",
        assign_labels="cluster_qr" if count <= _MOST_VECTORS else "kmeans",
        n_init=1,
        random_state=0,
    )
    return np.asarray(clustering.fit_predict(features))
