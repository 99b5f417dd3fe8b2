"""Running a stage's tasks on Dask workers, within the memory that the plan allows."""
