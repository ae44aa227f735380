"""Prints claims.csv, a made-up table of motor policies: python make_claims.py > claims.csv"""

import numpy as np

POLICIES = 5000
BASE_FREQUENCY, BASE_SEVERITY = 0.15, 1800
# For each level: its share of the policies, and its factors on the frequency and on the severity.
LEVELS = {
    "driver": {"adult": (0.6, 1, 1), "senior": (0.2, 0.8, 1), "young": (0.2, 2, 1.3)},
    "area": {"town": (0.5, 1, 1), "city": (0.3, 1.4, 0.9), "rural": (0.2, 0.7, 1.2)},
    "vehicle": {"car": (0.7, 1, 1), "van": (0.3, 1.2, 1.5)},
}
GAMMA_SHAPE = 2


def main() -> None:
    random = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    print(",".join([*LEVELS, "years", "claims", "amount"]))
    for _ in range(POLICIES):
        frequency, severity, names = BASE_FREQUENCY, float(BASE_SEVERITY), []
        for levels in LEVELS.values():
            name = random.choice(list(levels), p=[share for share, _, _ in levels.values()])
            frequency *= levels[name][1]
            severity *= levels[name][2]
            names.append(name)
        years = round(min(random.uniform(0.1, 1.6), 1), 2)
        claims = random.poisson(frequency * years)
        amount = random.gamma(GAMMA_SHAPE, severity / GAMMA_SHAPE, claims).sum()
        print(*names, f"{years:g}", claims, f"{amount:.0f}", sep=",")


if __name__ == "__main__":
    main()
