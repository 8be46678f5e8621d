"""`boxvet train`: designs expand into cells, cells resolve to runs, and an executor trains those that are not done."""
