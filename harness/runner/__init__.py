"""Take a selection through the stages, rep by rep."""
