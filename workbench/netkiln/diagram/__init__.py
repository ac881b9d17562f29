"""A network as a picture: the same SVG on the screen, in a notebook and in a file."""
