"""`boxvet report`: gathers what workspaces know, and hands it to the analysis."""
