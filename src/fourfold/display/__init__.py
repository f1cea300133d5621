"""Results in words and rounded figures, for a terminal, a notebook, Markdown, LaTeX, charts and the report."""
