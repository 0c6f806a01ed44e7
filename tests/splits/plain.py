"""The stored format in plain Python, a row at a time, from docs/reference/assignments.md."""

import datetime as dt
import hashlib
from collections import Counter, defaultdict
from itertools import cycle

MOD = 2**64
BILLION = 10**9


def key(*parts):
    text = "/".join(str(part) for part in parts)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def draw(state, number):
    z = (state + number * 0x9E3779B97F4A7C15) % MOD
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % MOD
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB % MOD
    return z ^ (z >> 31)


def code(value):
    match value:
        case None:
            return 2**63
        case tuple([*earlier, last]):
            return draw(code(tuple(earlier)), code(last)) if earlier else code(last)
        case bytes():
            return code(value.hex())
        case str():
            data = value.encode()
            words = [int.from_bytes(data[i : i + 8], "little") for i in range(0, len(data), 8)]
            return (len(data) + sum(draw(draw(0, j), w) for j, w in enumerate(words, 1))) % MOD
        case dt.datetime():
            return (value - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1) * 1000 % MOD
        case dt.date():
            return (value - dt.date(1970, 1, 1)).days % MOD
    return int(value) % MOD if -(2**63) <= value < MOD else code(str(int(value)))


def shuffled_strata(ids, strata, *stream):
    members = defaultdict(list)
    for row in sorted(range(len(ids)), key=lambda row: draw(key(*stream), code(ids[row]))):
        members[strata[row] if strata else None].append(row)
    order = sorted(members, key=lambda stratum: draw(key(*stream, "strata"), code(stratum)))
    return [members[stratum] for stratum in order]


def folds(ids, k, *, strata=None, seed=0, repeat=0):
    rows = [row for rows in shuffled_strata(ids, strata, "folds", seed, repeat) for row in rows]
    fold = {row: place % k for place, row in enumerate(rows)}
    return [fold[row] for row in range(len(ids))]


def shares_of(test_size, validation_size):
    test, validation = round(test_size * BILLION), round(validation_size * BILLION)
    return {"train": BILLION - test - validation, "validation": validation, "test": test}


def split(ids, test_size, validation_size=0.0, *, strata=None, seed=0, repeat=0):
    share = shares_of(test_size, validation_size)
    members = shuffled_strata(ids, strata, "split", seed, repeat)
    quotas = [{part: len(rows) * share[part] // BILLION for part in share} for rows in members]

    def spare(s):
        return len(members[s]) - sum(quotas[s].values())

    def remainder(s, part):
        return len(members[s]) * share[part] % BILLION

    owed = BILLION // 2
    for s in sorted(range(len(members)), key=spare):
        owed += remainder(s, "test")
        if owed >= BILLION:
            owed -= BILLION
            quotas[s]["test"] += 1
    single = [s for s in range(len(members)) if spare(s) == 1]
    for s in range(len(members)):
        if spare(s) == 2:
            quotas[s]["validation"] += 1
    rest, rest_share = len(ids) - sum(q["test"] for q in quotas), BILLION - share["test"]
    for s in sorted(single, key=lambda s: remainder(s, "train") - remainder(s, "validation")):
        if (2 * sum(q["validation"] for q in quotas) + 1) * rest_share <= (
            2 * rest * share["validation"]
        ):
            quotas[s]["validation"] += 1

    parts = {}
    for rows, quota in zip(members, quotas, strict=True):
        names = ["test"] * quota["test"] + ["validation"] * quota["validation"]
        parts |= dict(zip(rows, names + ["train"] * (len(rows) - len(names)), strict=True))
    return [parts[row] for row in range(len(ids))]


def balanced(groups, shares, *stream, strata=None):
    """Each row's part, a key of `shares`, for a search that ends before its limit on visits."""
    counts = defaultdict(Counter)
    for row, group in enumerate(groups):
        counts[group].update(["all", ("stratum", strata[row])] if strata else ["all"])
    totals = sum(counts.values(), Counter())
    holders = Counter(stratum for held in counts.values() for stratum in held)
    shares = {part: share for part, share in shares.items() if share}
    needed = {stratum for stratum in totals if holders[stratum] >= len(shares)}

    def amounts(held):
        return {s: n * 2 ** (20 if s == "all" else 22) // totals[s] for s, n in held.items()}

    def turn(group, attempt):
        drawn = draw(key(*stream, "balance", attempt), code(group))
        mass = sum(amount + 1 for amount in amounts(counts[group]).values())
        scarcity = min(holders[stratum] for stratum in counts[group])
        return (drawn,) if attempt else (scarcity, -mass * (1 + (drawn >> 12) / 2**52), drawn)

    results = []
    while len(results) < 20 and not (results and results[-1][0] == 0):
        ordered = sorted(counts, key=lambda group: turn(group, len(results)))
        n_bundles = min(len(ordered), max(500, 10 * len(shares)))
        bundles = [ordered[start::n_bundles] for start in range(n_bundles)]
        held = [amounts(sum((counts[group] for group in bundle), Counter())) for bundle in bundles]
        lacking, parts = searched(held, shares, needed)
        results.append((lacking, {g: parts[place % n_bundles] for place, g in enumerate(ordered)}))
    _, part_of = min(results, key=lambda result: result[0])
    return [part_of[group] for group in groups]


def searched(bundles, shares, needed):
    """How many needed strata the parts lack in the end, and each bundle's part."""
    load, holders = ({part: Counter() for part in shares} for _ in range(2))

    def change(part, comes, goes):
        """In what the part lacks, and in its squared loads over its share."""
        lacks = squares = 0
        for s in {*comes, *goes}:
            squares += (load[part][s] + comes.get(s, 0) - goes.get(s, 0)) ** 2 - load[part][s] ** 2
            if s in needed:
                after = holders[part][s] + (s in comes) - (s in goes)
                lacks += (after == 0) - (holders[part][s] == 0)
        return lacks, float(squares) / shares[part]

    def put(bundle, part):
        if bundle in part_of:
            load[part_of[bundle]].subtract(bundles[bundle])
            holders[part_of[bundle]].subtract(bundles[bundle].keys())
        part_of[bundle] = part
        load[part].update(bundles[bundle])
        holders[part].update(bundles[bundle].keys())

    def swap(bundle, other, there):
        mine, theirs = bundles[bundle], {} if other is None else bundles[other]
        both = change(part_of[bundle], theirs, mine), change(there, mine, theirs)
        return both[0][0] + both[1][0], both[0][1] + both[1][1]

    part_of = {}
    for bundle, held in enumerate(bundles):
        put(bundle, min(shares, key=lambda part: change(part, held, {})))
    idle, turns = 0, cycle(range(len(bundles)))
    while idle < len(bundles):
        bundle = next(turns)
        here = part_of[bundle]
        options = [o for o in (*part_of.items(), *((None, p) for p in shares)) if o[1] != here]
        other, there = min(options, key=lambda option: swap(bundle, *option))
        idle = 0 if swap(bundle, other, there) < (0, 0) else idle + 1
        if idle == 0:
            put(bundle, there)
            if other is not None:
                put(other, here)
    return sum(holders[part][s] == 0 for part in shares for s in needed), part_of


def in_bag(ids, replicate, *, seed=0):
    [order] = shuffled_strata(ids, None, "bootstrap_samples", seed, 0)
    state = key("bootstrap_samples", seed, replicate)
    drawn = Counter(order[draw(state, j) % len(ids)] for j in range(len(ids)))
    return [drawn[row] for row in range(len(ids))]
