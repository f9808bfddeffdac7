"""A file for each task: its constants, start and reward. Also the observations and goals they share."""
