"""Pretrained networks, whose frozen features stand in place of a stem."""
