"""Runs the corpus, and prints each family beside the record in corpus/record.csv."""

import argparse
import csv
from dataclasses import astuple, fields
from pathlib import Path

import corpus

RECORD = Path(__file__).parent / "corpus" / "record.csv"
COLUMNS = [field.name for field in fields(corpus.Tally)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="*", default=[""], help="families that start like this")
    parser.add_argument("--trials", type=int, default=60, help="for each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--record", action="store_true", help="write the results to the record")
    args = parser.parse_args()
    with RECORD.open(newline="") as file:
        record = {family: counts for family, *counts in list(csv.reader(file))[1:]}
    print(f"{'':32}", *(f"{name:>14}" for name in COLUMNS), "  (recorded)")
    for family in corpus.FAMILIES:
        if not family.startswith(tuple(args.starts)):
            continue
        found = astuple(corpus.tally(family, range(args.first, args.first + args.trials)))
        before = record.get(family, ["-"] * len(found))
        cells = (f"{f'{new} ({old})':>14}" for new, old in zip(found, before, strict=True))
        print(f"{family:32}", *cells, flush=True)
        record[family] = list(map(str, found))
    if args.record:
        with RECORD.open("w", newline="") as file:
            rows = [[family, *counts] for family, counts in record.items()]
            csv.writer(file, lineterminator="\n").writerows([["family", *COLUMNS], *rows])


if __name__ == "__main__":
    main()
