"""Prints flats.csv, a made-up table of sales in one town: python make_flats.py > flats.csv"""

import numpy as np

SALES = 3000
CONDITIONS = {"good": 1.0, "renovated": 1.15, "poor": 0.8}


def main() -> None:
    random = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    print("id,area,built,floor,lift,condition,east,north,price")
    for number in range(1, SALES + 1):
        area, built, floor = round(random.lognormal(4.2, 0.35)), random.randint(1890, 2025), random.randint(9)
        lift, condition = random.choice(["no", "yes"]), random.choice(list(CONDITIONS), p=[0.6, 0.2, 0.2])
        east, north = random.uniform(-5, 5, 2).round(2)
        price = 9000 * area**0.8 * CONDITIONS[condition]
        price *= 1 - 0.3 * np.exp(-(((built - 1970) / 22) ** 2))  # Old and new buildings are liked.
        price *= 1 + floor * (0.03 if lift == "yes" else -0.03)
        for x, y, premium in (-2, -1.5, 0.8), (2.5, 2.5, 0.5):  # The old town, and the lake.
            price *= 1 + premium * np.exp(-((east - x) ** 2 + (north - y) ** 2) / 5)
        price = round(price * random.lognormal(0, 0.06) / 500) * 500
        print(number, area, built, floor, lift, condition, f"{east:g}", f"{north:g}", price, sep=",")


if __name__ == "__main__":
    main()
