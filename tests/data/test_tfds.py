import importlib.util

from tests.helpers import finish, start
from tests.offline import without_network


def test_reads_what_tfds_prepared(tmp_path):
    formats = ["array_record", *(["tfrecord"] if importlib.util.find_spec("tensorflow") else [])]
    finish(start("-m", "tests.data.prepared_tfds", tmp_path, *formats, launcher=without_network()))
    assert (tmp_path / "uneven").is_dir()
