"""Where jobs are kept. A store files and finds rows; it decides nothing."""
