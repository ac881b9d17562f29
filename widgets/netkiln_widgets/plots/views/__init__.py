"""The plots, a file each. A subclass of `Plot` in any file here is offered, with nothing else to change."""
