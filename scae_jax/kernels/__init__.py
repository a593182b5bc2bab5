"""Fast forms of the ops, for each kind of device. `scae_jax.ops` says what they compute."""
