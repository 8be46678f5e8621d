"""Keeps a pool's project on the server and the ledger in step. `labeling.cycle` calls these in order."""
