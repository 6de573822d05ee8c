"""One module a command. Each defines `command`, which takes the name of its module."""
