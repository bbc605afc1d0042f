"""A GigE Vision camera in software, with the FX17 profile's features, for the real driver to talk to.

Aravis has a fake camera too, but it spins a whole core between frames at these rates, cannot be told which
frames to spoil, and listens for discovery on every interface.
"""
