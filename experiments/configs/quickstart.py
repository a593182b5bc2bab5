"""A small SCAE on the 5,000 digits that ship in the package.

python -m experiments.train --config=configs/quickstart.py
"""

from ml_collections import ConfigDict

from experiments.configs import mnist


def get_config() -> ConfigDict:
    config = mnist.get_config()
    config.update(steps=5000, batch_size=64, log_every=100, eval_every=0, checkpoint_every=2000)
    config.data.update(name="digits", canvas=0, max_shift=0)
    config.optimizer.update(
        name="adam", learning_rate=2e-3, schedule="cosine", warmup_steps=100, template_boost=10.0
    )
    config.model.parts.update(count=16, channels=32, pooling="attention")
    config.model.encoder.update(blocks=1, out=32)
    config.model.objects.update(count=16, features=16, hidden=32)
    config.evaluation.untrained_baseline = True
    return config
