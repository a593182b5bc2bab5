"""Matplotlib figures of host arrays, made without pyplot. Private: runs save them."""
