"""The FF-ViT architectures."""
