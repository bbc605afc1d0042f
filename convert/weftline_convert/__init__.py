"""Turns a fitted model into a quantized, verified bundle."""
