"""The one trainer that serves every model. Private: the commands are its interface."""
