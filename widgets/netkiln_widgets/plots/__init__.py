"""The live plots, a file each, and the panel that shows them."""
