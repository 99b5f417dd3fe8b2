"""Windowed columns like a history's, as one would make them with Polars or DuckDB.

python -m benchmarks.views.history_peers polars|duckdb FOLDER

For each row and direction: the count and the sum of all earlier events and of seven windows, the
last amount, and the times since the first and last event. Running totals and as-of joins keep the
cost from growing with the number of dates. Means are left out, since they follow from those.
"""

import sys
from pathlib import Path

WINDOW_SECONDS = [3600, *(days * 86400 for days in (1, 7, 30, 120, 365, 1461))]


def with_polars(folder: Path, end: str) -> None:
    import polars as pl

    events = pl.read_parquet(folder / "events.parquet", columns=[end, "at", "amount"])
    events = events.rename({end: "id"}).sort("id", "at")
    events = events.with_columns(
        count=pl.int_range(1, pl.len() + 1).over("id"),
        total=pl.col("amount").cast(pl.Float64).cum_sum().over("id"),
        first=pl.col("at").first().over("id"),
        last=pl.col("at"),
    )
    rows = pl.read_parquet(folder / "rows.parquet", columns=["id", "at"]).sort("id", "at")
    how = {"on": "at", "by": "id", "allow_exact_matches": False, "check_sortedness": False}
    out = rows.join_asof(events, **how).with_columns(pl.col("count", "total").fill_null(0))
    for seconds in WINDOW_SECONDS:
        earlier = rows.with_columns(pl.col("at") - seconds)
        before = earlier.join_asof(events.select("id", "at", "count", "total"), **how).fill_null(0)
        out = out.with_columns(
            (out[name] - before[name]).cast(pl.Float32).alias(f"{name} {seconds}")
            for name in ("count", "total")
        )
    out = out.with_columns(first=pl.col("at") - pl.col("first"), last=pl.col("at") - pl.col("last"))
    out.write_parquet(folder / f"peer-{end}.parquet", compression="uncompressed")


def with_duckdb(folder: Path, end: str) -> None:
    import duckdb

    connection = duckdb.connect(config={"temp_directory": str(folder / "duckdb")})
    connection.read_parquet(str(folder / "events.parquet")).create_view("events")
    connection.read_parquet(str(folder / "rows.parquet")).create_view("wanted")
    connection.execute(
        f"""CREATE TEMP TABLE running AS SELECT {end} AS id, "at", amount,
            count(*) OVER past AS count, sum(amount) OVER past AS total,
            min("at") OVER past AS first
            FROM events WINDOW past AS (PARTITION BY {end} ORDER BY "at")"""
    )
    windows = ", ".join(
        f"any_value({name}) FILTER (back = 0) - any_value({name}) FILTER (back = {seconds})"
        f" AS {name}_{seconds}"
        for seconds in WINDOW_SECONDS
        for name in ("count", "total")
    )
    connection.sql(
        f"""WITH found AS (
                SELECT w.id, w."at", back, amount, first, r."at" AS last,
                    coalesce(count, 0) AS count, coalesce(total, 0) AS total
                FROM (SELECT id, "at", unnest({[0, *WINDOW_SECONDS]}) AS back FROM wanted) w
                ASOF LEFT JOIN running r ON w.id = r.id AND w."at" - back > r."at")
            SELECT id, "at", max(count) AS count, {windows},
                any_value(total) FILTER (back = 0) AS total,
                any_value(amount) FILTER (back = 0) AS amount,
                "at" - min(first) AS first, "at" - max(last) AS last
            FROM found GROUP BY id, "at" """
    ).write_parquet(str(folder / f"peer-{end}.parquet"), compression="uncompressed")


if __name__ == "__main__":
    for column in "source", "target":
        {"polars": with_polars, "duckdb": with_duckdb}[sys.argv[1]](Path(sys.argv[2]), column)
