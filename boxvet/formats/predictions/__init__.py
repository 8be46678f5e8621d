"""Boxes that a user brings for generated images: another model's predictions, or a generator's layouts."""
