"""A pool's images: how they come in, which must stay out, and the folder that users read."""
