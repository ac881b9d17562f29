from netkiln_widgets.plots.curves import thin

__all__ = ["thin"]
