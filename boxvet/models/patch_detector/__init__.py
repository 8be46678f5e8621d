"""A detector that learns from few images in little time, because only a small head on a frozen DINOv2 is trained."""
