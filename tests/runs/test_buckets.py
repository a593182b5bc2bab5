from pathlib import Path

import pytest

from experiments import train
from scae_jax import InputError
from tests.helpers import finish, start, tiny_arguments
from tests.offline import without_network


@pytest.mark.slow
def test_runs_in_a_bucket_train_resume_score_export_and_sweep():
    finish(start("-m", "tests.runs.in_a_bucket", launcher=without_network()))


@pytest.mark.parametrize("workdir", ["gs:/bucket/run", "gs://", "s3://bucket/run"])
def test_an_address_never_becomes_a_local_folder(workdir):
    with pytest.raises(InputError, match="gs://BUCKET"):
        train.main(tiny_arguments("cnn", workdir))
    assert not list(Path().iterdir())
