"""The audit loop: proposals, Label Studio, verdicts and pools."""
