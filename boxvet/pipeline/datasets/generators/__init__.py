"""Built-in sources of images, each with its true boxes."""
