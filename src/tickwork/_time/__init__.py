"""Durations, instants, the clock and the timer wheel."""
