"""Frame in, Altair chart out. Nothing here computes a statistic."""
