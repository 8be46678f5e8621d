"""The mathematics behind proposals and the policy, as pure functions that know no workspace."""
