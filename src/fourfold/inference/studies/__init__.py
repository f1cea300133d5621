"""Methods that serve one table each, such as meta-analysis and change points."""
