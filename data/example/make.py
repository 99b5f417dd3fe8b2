"""Writes the example graph: made-up accounts, and the payments between them."""

import csv
from pathlib import Path

import numpy as np

ACCOUNTS, PAYMENTS = 400, 1600
KINDS = np.array(["business", "charity", "personal"])
rng = np.random.default_rng(0)


def save(name, **columns):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


ids = np.array([f"{number:04d}" for number in rng.choice(10_000, ACCOUNTS, replace=False)])
kind = rng.choice(3, ACCOUNTS, p=[0.3, 0.2, 0.5])
# An account's own numbers say little about its kind. Those of its partners, together, say more.
signal = np.eye(3)[kind] + rng.normal(0, 1, (ACCOUNTS, 3))
save(
    "accounts.csv",
    id=ids,
    city=rng.choice(["Lyon", "Oslo", "Porto"], ACCOUNTS),
    invoices=(20 + 5 * signal[:, 0]).clip(0).round().astype(int),
    gift_share=(0.4 + 0.1 * signal[:, 1]).clip(0, 1).round(2),
    weekend_share=(0.3 + 0.08 * signal[:, 2]).clip(0, 1).round(2),
    kind=np.where(rng.random(ACCOUNTS) < 0.75, KINDS[kind], ""),
)

payers = rng.integers(ACCOUNTS, size=PAYMENTS)
payees = [
    rng.choice(np.flatnonzero((kind == kind[payer]) | (rng.random() < 0.2))) for payer in payers
]
save("payments.csv", payer=ids[payers], payee=ids[payees], count=rng.geometric(0.5, PAYMENTS))
