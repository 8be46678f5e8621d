"""A module for each group of tables: its row types, a class that reads them, and a subclass that also writes."""
