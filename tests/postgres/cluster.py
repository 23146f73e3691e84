"""A throw-away PostgreSQL cluster for the tests."""
