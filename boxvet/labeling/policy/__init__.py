"""What to show, in which order, and when to stop. Pure functions: no ledger and no server."""
