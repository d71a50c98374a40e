"""The files that we read and write, as bytes and tables. No graph is imported here."""
