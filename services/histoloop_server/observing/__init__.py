"""Logs, metrics and traces. None of them holds a name, a path or the text of an error, as those can be a patient's."""
