"""Long work. The jobs table is the truth, and each attempt at a job is a DBOS workflow."""
