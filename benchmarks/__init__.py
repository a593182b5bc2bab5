"""Commands that measure speed and memory on whatever devices there are."""
