"""Ultralytics' detectors, for teachers and students alike.

These modules load neither Ultralytics nor torch. Those in `child` do, in a process of their own.
"""
