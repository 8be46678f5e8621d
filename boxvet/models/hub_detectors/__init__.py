"""The detectors of the transformers library, as teachers.

`jobs` loads neither transformers nor torch. The modules in `child` do, in a process of their own.
"""
