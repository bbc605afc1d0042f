"""Changes of model, bins and config. docs/updates.md describes them.

The config file names the model and the bins, and it is replaced whole: that one step is the update. Everything that
it refers to, and the way back, is on the card before.
"""
