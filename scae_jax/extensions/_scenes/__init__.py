"""Takes a scene apart, so that the object model meets one object at a time."""
