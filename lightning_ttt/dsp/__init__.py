"""Signal processing that has no weights."""
