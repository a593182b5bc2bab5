from tests.helpers import finish, start
from tests.offline import without_network


def test_reads_what_tfds_prepared():
    assert "Read them all" in finish(
        start("-m", "tests.data.read_tfds", launcher=without_network())
    )
