"""The commands that move answers: pull-reviewed, requeue, restore and `teacher --refit`."""
