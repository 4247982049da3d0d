"""One module or package for each value of `--role`."""
