"""A small SCAE with the paper's objective alone, on MNIST digits shifted on a 40x40 canvas.

Its sizes, optimizer, schedule and loss weights are ours.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import small_scae


def get_config() -> ConfigDict:
    config = small_scae()
    config.data.update(name="mnist", canvas=40, max_shift=6, validation_size=10_000)
    config.evaluation.update(presence="prior", untrained_baseline=True, affine=True)
    config.update(steps=15_000, eval_every=3000)
    config.optimizer.update(name="muon", muon_stages=("part_encoder",))
    config.optimizer.update(learning_rate=3e-3, template_boost=7.0)
    config.model.parts.channels = 48
    config.model.encoder.update(blocks=0, hidden=32)
    config.model.objects.update(count=30, noise=1.0)
    config.loss.update(deformation=0.3, prior_within=0.5, prior_within_target=4.3)
    config.loss.update(prior_between=0.1, posterior_within=6.0, posterior_between=12.0)
    # Objects that compete before their votes can follow a digit divide the images by its place.
    config.curriculum.update(within_from=0.2, within_until=0.5)
    return config
