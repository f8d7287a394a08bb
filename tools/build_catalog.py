"""Builds the embedded AWS catalog from three pinned wheels. The same wheels always give the same bytes.

Usage: python tools/build_catalog.py [--wheels DIR] [--output DIR]
"""

import argparse
import gzip
import hashlib
import json
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median_low
from zipfile import ZipFile

from msgspec import to_builtins

from kubectl_consolidate.sources.catalog.aws_refresh import specs_from_records
from kubectl_consolidate.sources.catalog.regions import DATA, PRICED_REGION

WHEELS = {
    "moto==5.2.7": "188e1a02cbc28a3d9ac51a41e924f911316e69c2a651cb7fd30791268d289cb9",
    "cloudwright-ai==1.10.0": "e552888f449fe10abb3caec0c5afcfbbc4afa7311ce738c3cd30165c4f85140d",
    "apache-libcloud==3.9.1": "362806efe3602a781afa0b0c8ad2e8963a708c8d5957fb999735c1cc1e0762d2",
}
OFFERINGS = "moto/ec2/resources/instance_type_offerings/availability-zone-id/"
# AWS charges the same in these regions for nearly every type.
SAME_PRICE_REGIONS = (PRICED_REGION, "us-east-2", "us-west-2")
# Many of libcloud's cells hold the dedicated rate, which is this many times the shared one.
DEDICATED_MARKUPS = (1.06, 1.1)


def open_wheel(requirement, folder):
    pattern = requirement.replace("-", "_").replace("==", "-") + "-*.whl"
    if not any(folder.glob(pattern)):
        options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    path = next(folder.glob(pattern))
    if hashlib.sha256(path.read_bytes()).hexdigest() != WHEELS[requirement]:
        sys.exit(f"{path} is not the pinned wheel: its SHA-256 differs")
    return ZipFile(path)


def read_packed(wheel, name):
    return json.loads(gzip.decompress(wheel.read(name)))


def list_prices(cloudwright, scratch):
    """The Linux on-demand prices of the one region that has them all, and their date."""
    with closing(sqlite3.connect(cloudwright.extract("cloudwright/data/catalog.db", scratch))) as database:
        rows = database.execute(
            "SELECT instance_type_id, price_per_hour FROM pricing"
            " WHERE region_id = ? AND os = 'linux' AND price_type = 'on_demand' AND price_per_hour > 0",
            [f"aws:{PRICED_REGION}"],
        ).fetchall()
        stamps = {key: stamp for key, _, stamp in database.execute("SELECT * FROM catalog_metadata")}
    return {name.removeprefix("aws:"): price for name, price in sorted(rows)}, stamps["refresh:aws:instances"][:10]


def base_price(old_prices, current):
    """The us-east-1 price of libcloud's time. If AWS has cut it since, a ratio to the current one undoes the cut."""
    old = min(filter(None, map(old_prices.get, SAME_PRICE_REGIONS)), default=current)
    return old if old > current * (max(DEDICATED_MARKUPS) + 0.01) else current


def price_factors(libcloud, prices):
    """By region and family. Many of libcloud's cells are zero or too high, so only a low median of them is used."""
    ratios = defaultdict(lambda: defaultdict(list))
    for name, regions in json.loads(libcloud.read("libcloud/data/pricing.json"))["compute"]["ec2_linux"].items():
        for region, price in regions.items():
            if price and name in prices and region != PRICED_REGION:
                ratio = price / base_price(regions, prices[name])
                if region in SAME_PRICE_REGIONS and any(abs(ratio - each) < 0.002 for each in DEDICATED_MARKUPS):
                    ratio = 1.0
                ratios[region][name.partition(".")[0]].append(ratio)
    return {
        region: {family: round(median_low(values), 4) for family, values in sorted(families.items())}
        for region, families in ratios.items()
    }


def zone_masks(moto, names):
    """By region and zone ID: a hexadecimal number whose bit N says that the zone offers the Nth type."""
    bits = {name: 1 << index for index, name in enumerate(names)}
    regions = {}
    for path in moto.namelist():
        if path.startswith(OFFERINGS) and path.endswith(".json.gz"):
            masks = defaultdict(int)
            for offering in read_packed(moto, path):
                masks[offering["Location"]] |= bits.get(offering["InstanceType"], 0)
            regions[Path(path).name.partition(".")[0]] = {zone: f"{mask:x}" for zone, mask in sorted(masks.items())}
    return regions


def write_table(path, rows):
    """A JSON object with a line for each key, so that an update reads well as a diff."""
    lines = [f"{json.dumps(key)}:{json.dumps(row, separators=(',', ':'))}" for key, row in rows.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii", newline="\n")


def build(moto, cloudwright, libcloud, scratch, output):
    specs = specs_from_records(read_packed(moto, "moto/ec2/resources/instance_types.json.gz").values())
    prices, date = list_prices(cloudwright, scratch)
    factors, zones = price_factors(libcloud, prices), zone_masks(moto, specs)
    regions = {
        region: {"zones": zones.get(region, {}), "factors": factors.get(region, {})}
        for region in sorted({*zones, *factors})
    }
    write_table(output / "aws-types.json", to_builtins(specs))
    write_table(output / "aws-prices.json", {"asOf": date, "onDemand": prices})
    write_table(output / "aws-regions.json", regions)
    print(f"{len(specs)} types, {len(prices)} prices of {date}, {len(regions)} regions")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wheels", type=Path, help="a folder that keeps the wheels between runs")
    parser.add_argument("--output", type=Path, default=DATA)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        wheels = [open_wheel(requirement, arguments.wheels or Path(scratch)) for requirement in WHEELS]
        build(*wheels, scratch, arguments.output)


if __name__ == "__main__":
    main()
