"""Schedules: pure descriptions of when a job is due."""
