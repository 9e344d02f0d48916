"""Erases a patient: finds what there is, takes it out of the database and the models, and sweeps the store."""
