"""Runs the client scenarios that each revision of MCP requires, or those that are named."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.mcp_programs import NoNode, from_npm, node_environment

SUITE = ("@modelcontextprotocol/conformance", "0.2.0-alpha.12", "conformance")
CLIENT = f"{sys.executable} -m tests.mcp.conformance.client"


def required(suite):
    """The suite's own `--requirements` starts them all at once, and on a small machine they then time out."""
    for file in sorted((suite.resolve().parents[1] / "requirements").glob("*.yaml")):
        listed = re.search(r"^client:\n((?:[ #].*\n|\n)+)", file.read_text(), re.MULTILINE)[1]
        yield from ((file.stem, name) for name in re.findall(r"^ +- (\S+)", listed, re.MULTILINE))


def main(names):
    suite, env = from_npm(*SUITE), node_environment()

    def passes(scenario):
        revision, name = scenario
        command = [suite, "client", "--command", CLIENT, "--scenario", name, "--spec-version", revision]
        ended = subprocess.run([*command, "--timeout", "90000"], env=env, capture_output=True, text=True)
        detail = f"\n{ended.stdout}{ended.stderr}" if ended.returncode else ""
        print(f"{'FAILED' if ended.returncode else 'passed'}  {revision}  {name}{detail}", flush=True)
        return ended.returncode == 0

    scenarios = [each for each in required(suite) if not names or each[1] in names]
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        passed = sum(pool.map(passes, scenarios))
    print(f"{passed} of {len(scenarios)} required client scenarios passed")
    return 0 if scenarios and passed == len(scenarios) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except NoNode as missing:
        sys.exit(str(missing))
