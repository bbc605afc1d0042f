"""Make up what would otherwise be measured."""
