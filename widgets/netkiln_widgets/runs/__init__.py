"""The Runs and Sweep tabs, and what keeps each run of the screen."""
