"""A blend: a few models on families of views, whose scores are weighed on the validation rows."""
