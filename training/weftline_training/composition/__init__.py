"""What composition methods share: fibres learned from swatches, blends mixed from them, abstention and intervals."""
