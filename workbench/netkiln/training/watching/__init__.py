"""Looks at a model as it trains, without changing it: what the live plots and the hints are made from."""
