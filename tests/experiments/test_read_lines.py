import numpy as np

from experiments.read_lines import character_error, names_of


def test_the_error_is_the_edit_distance_by_the_length():
    assert character_error(["kitten", "", "abc"], ["sitting", "ab", "abc"]) == (3 + 2) / 12


def test_clusters_are_named_though_objects_are_missed_and_added():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcd"), 30)) for _ in range(60)]
    lines = [np.array(["cadb".index(x) for x in text]) for text in texts]
    lines = [
        np.insert(np.delete(x, random.integers(30)), random.integers(29, size=2), 4) for x in lines
    ]
    assert names_of(lines, texts, 5) == [*"cadb", ""]
