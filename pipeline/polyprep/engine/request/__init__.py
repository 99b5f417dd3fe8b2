"""From a command's settings and its input to a job: which views, of which rows, and made how."""
