"""The workspace's SQLite database. All of its SQL is in this package, with a module for each group of tables.

It fetches and stores facts, as typed rows. Rules about those facts are functions in `labeling` and `pipeline`.
"""

from boxvet.workspace.ledger.ledger import Ledger, Transaction

__all__ = ["Ledger", "Transaction"]
