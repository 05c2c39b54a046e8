"""The import paths of the Scriptling agent API. Everything here is defined in `cuecard`."""
