"""Commands that run on a workstation."""
