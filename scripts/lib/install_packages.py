"""Installs conda-forge packages for someone who has no conda client.

usage: install_packages.py PREFIX PLATFORM SPEC...
"""

import asyncio
import sys

import rattler


async def install(prefix: str, platform: str, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, platform=rattler.Platform(platform), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2], sys.argv[3:]))
