"""The commands, their config files and their run folders."""
