"""A table of the size that must work: 5,000 rows, with five columns beside the key."""

COLUMNS = ["Cost centre", "Owner", "Department", "Product", "Budget"]


def large_table(rows=5000):
    def cells(n):
        return [f"{n:04}", f"owner-{n}@example.com", f"R&D {n % 40}", f"product-number-{n}", f"B-2027-{n:06}"]

    return {f"team-{n:04}": dict(zip(COLUMNS, cells(n), strict=True)) for n in range(rows)}


def large_csv():
    rows = [["Team", *COLUMNS], *([key, *cells.values()] for key, cells in large_table().items())]
    return "".join(",".join(row) + "\n" for row in rows)
