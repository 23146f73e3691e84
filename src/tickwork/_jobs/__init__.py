"""What a job is, and the rules that move it from one state to the next. No I/O."""
