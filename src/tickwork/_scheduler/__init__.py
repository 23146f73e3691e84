"""The claim-run-record loop, and the objects that users hold."""
