"""`Evaluation.plot`, the frames that it draws, and the Altair specifications. Nothing here computes a statistic."""
