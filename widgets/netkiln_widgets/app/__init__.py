"""`netkiln app`: one model's Predict pane as a page of its own. `server` serves it, and `page` is its kernel's side."""
