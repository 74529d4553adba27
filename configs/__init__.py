"""The shipped experiments, one file each."""
