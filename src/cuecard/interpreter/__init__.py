"""The interpreter of compiled scripts. It does no I/O."""
