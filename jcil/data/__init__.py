"""Sources, scenarios, decoding, replay memory and augmentation."""
