"""One attempt at a job: its scope, its switch and its executor."""
