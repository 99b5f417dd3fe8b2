"""Writes the example graph: made-up accounts, the payments between them, and their bills."""

import csv
from pathlib import Path

import numpy as np

ACCOUNTS, PAYMENTS = 600, 3000
KINDS = np.array(["business", "charity", "personal"])
METHODS = np.array(["card", "transfer"])
# How much each kind (rows) pays each kind (columns), by card and by transfer.
FLOWS = np.array([[[2, 0, 0], [1, 0, 0], [9, 1, 0]], [[3, 1, 3], [1, 1, 1], [1, 5, 2]]]) + 0.4
START, DAYS = np.datetime64("2024-01-01"), 366
rng = np.random.default_rng(0)


def save(name, **columns):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


ids = np.array([f"{number:04d}" for number in rng.choice(10_000, ACCOUNTS, replace=False)])
kind = rng.choice(3, ACCOUNTS, p=[0.3, 0.2, 0.5])
opened = np.sort(rng.integers(-700, DAYS - 90, ACCOUNTS))  # days from the start
# An account's own columns say little about its kind. Whom it pays and who pays it say more.
signal = np.eye(3)[kind] + rng.normal(0, 1, (ACCOUNTS, 3))
save(
    "accounts.csv",
    id=ids,
    country=rng.choice(["FR", "NO", "PT"], ACCOUNTS),
    opened=START + opened,
    invoices=(20 + 5 * signal[:, 0]).clip(0).round().astype(int),
    weekend_share=(0.3 + 0.08 * signal[:, 2]).clip(0, 1).round(2),
    kind=np.where((rng.random(ACCOUNTS) < 0.8) & (opened < DAYS // 2), KINDS[kind], ""),
)

payments = []
for day in np.sort(rng.integers(DAYS, size=PAYMENTS)):
    cell = rng.choice(FLOWS.size, p=FLOWS.ravel() / FLOWS.sum())
    method, *ends = np.unravel_index(cell, FLOWS.shape)
    payer, payee = (rng.choice(ids[(kind == end) & (opened <= day)]) for end in ends)
    payments.append((payer, payee, METHODS[method], round(rng.lognormal(3, 0.5), 2), START + day))
names = "payer", "payee", "method", "amount", "paid_on"
save("payments.csv", **dict(zip(names, zip(*payments, strict=True), strict=True)))

# On the first of each month: will the account pay that month's bill late? It is more likely to if
# it has lately paid out more than it took in, above all by card.
payer, payee, method, amount, paid_on = map(np.array, zip(*payments, strict=True))
bills = []
for month in np.arange("2024-03", "2025-01", dtype="datetime64[M]").astype("datetime64[D]"):
    age = (month - paid_on).astype(int)
    recent = np.where(age > 0, amount * 0.5 ** (age / 30), 0)
    for account in ids[START + opened < month]:
        spent = (recent * np.where(method == "card", 1.5, 1))[payer == account].sum()
        strain = (spent - recent[payee == account].sum()) / 12
        bills.append((account, month, int(rng.logistic() < strain - 2.5)))
for name, is_last in ("bills.csv", False), ("bills-december.csv", True):
    rows = [bill for bill in bills if (bill[1] == month) == is_last]
    save(name, **dict(zip(("id", "month", "late"), zip(*rows, strict=True), strict=True)))
