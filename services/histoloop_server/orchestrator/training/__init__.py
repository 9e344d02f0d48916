"""Networks that are trained on pixels: what each learns from, its checkpointed training, and what it makes."""
