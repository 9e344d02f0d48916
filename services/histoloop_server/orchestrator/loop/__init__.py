"""The interactive path: the pool, the models fitted to its labels, and the batches that they lead to."""
