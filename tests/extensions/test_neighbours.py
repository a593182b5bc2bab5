import numpy as np
from sklearn.neighbors import kneighbors_graph

from scae_jax import data
from scae_jax.extensions import _grouping, _neighbours


def test_among_many_rows_the_search_finds_nearly_all_neighbours(monkeypatch):
    monkeypatch.setattr(_grouping, "_MOST_EXACT", 500)
    monkeypatch.setattr(_neighbours, "_CELL_ROWS", 40)
    monkeypatch.setattr(_neighbours, "_PROBES", 8)
    monkeypatch.setattr(_neighbours, "_QUERIES_AT_ONCE", 1500)
    images = data.load("digits").train.images[:2000] / np.float32(255)
    features = _grouping.directions(_grouping.centred_pixels(images))
    found, exact = _neighbours.near_neighbours(features, 10), kneighbors_graph(features, 10)
    assert (found.sum(axis=1) == 10).all()
    assert 0.95 < found.multiply(exact).sum() / exact.sum() < 1
    assert (_grouping.link_neighbours(features, 10) != found + found.T).nnz == 0


def test_rows_that_are_all_alike_get_neighbours_other_than_themselves(monkeypatch):
    monkeypatch.setattr(_neighbours, "_FULLEST_CELL", 50)
    found = _neighbours.near_neighbours(np.zeros((1200, 3), np.float32), 10)
    assert (found.sum(axis=1) == 10).all()
    assert not found.diagonal().any()
