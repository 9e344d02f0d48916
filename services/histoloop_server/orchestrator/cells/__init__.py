"""Cell projects: fields that people correct, the detectors that learn from them, and their counts."""
