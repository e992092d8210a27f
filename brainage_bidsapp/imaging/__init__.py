"""Images in, images and measures out."""
