"""Gradient-boosted trees on the columns of any views, grown by LightGBM."""
