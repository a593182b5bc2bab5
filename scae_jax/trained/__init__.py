"""Trained models, in files and in memory. Private: `scae_jax` exports what is public."""
