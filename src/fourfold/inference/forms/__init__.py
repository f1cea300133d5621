"""How each kind of estimate gets from a standard error to an interval."""
