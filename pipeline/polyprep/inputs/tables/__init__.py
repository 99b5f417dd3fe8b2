"""Tables that name nodes by the user's own ids. Importing a module here imports pyarrow."""
