"""Our object stage: objects that each explain all the parts of a figure."""
