"""Writes stores.csv and stores-plan.csv, made-up weekly sales and the weeks after them: python make_stores.py"""

import math
from datetime import date, timedelta
from pathlib import Path

import numpy as np

FIRST_WEEK, WEEKS, PLANNED_WEEKS = date(2022, 1, 3), 157, 13
STORES = {"Airport": 900, "Centre": 2400, "Harbour": 1300, "Mall": 3100, "Station": 1700}
MONTHS = (0.85, 0.85, 0.95, 1, 1, 1.05, 1.1, 1.05, 0.95, 0.95, 1.05, 1.35)
YEARLY_GROWTH, PROMOTION, NOISE = 1.12, 1.25, 0.04


def expected_sales(day: date, store: str, promotion: str) -> float:
    growth = math.pow(YEARLY_GROWTH, (day - FIRST_WEEK).days / 365)
    return STORES[store] * growth * MONTHS[day.month - 1] * (PROMOTION if promotion == "yes" else 1)


def main() -> None:
    random = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    history, plan = ["date,store,promotion,sales"], ["date,store,promotion"]
    for week in range(WEEKS + PLANNED_WEEKS):
        day = FIRST_WEEK + timedelta(weeks=week)
        for store in STORES:
            promotion = "yes" if random.rand() < 0.2 else "no"
            if week < WEEKS:
                sales = expected_sales(day, store, promotion) * random.lognormal(0, NOISE)
                history.append(f"{day},{store},{promotion},{sales:.2f}")
            else:
                plan.append(f"{day},{store},{promotion}")
    Path("stores.csv").write_text("\n".join(history) + "\n")
    Path("stores-plan.csv").write_text("\n".join(plan) + "\n")


if __name__ == "__main__":
    main()
