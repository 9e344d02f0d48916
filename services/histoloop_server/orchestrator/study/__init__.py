"""How good a model is: held-out cases, blind samples of them, and what their answers show."""
