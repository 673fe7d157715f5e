"""Usage: report.py ALLOWED_SKIPS CTEST_ARG...

Runs ctest, shows the output of the tests that fail, and ends with a short summary. With CI=true, a
skip that the file ALLOWED_SKIPS does not list is a failure.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

# How a test says that it has left something out. It may still pass as a whole.
SKIP_MESSAGES = re.compile(
    r"""^\S+:\d+:\ Skipped\n(.*)        # GoogleTest
      | ^(?:SKIPPED\ \[\d+\]|XFAIL)\ (.*)  # pytest
      | ^skipped:\ (.*)                 # a script or a program of this project
      | ^\s*(\S+\ skipped[:,]\ .*)      # the same, for one part of its work
      | (YOU\ HAVE\ \d+\ DISABLED\ TESTS?|Running\ 0\ tests)""",
    re.MULTILINE | re.VERBOSE,
)
TALLY = re.compile(r"^\S+: (\d+) of \d+ (points|faults|images)$", re.MULTILINE)
ROUTINE_LINE = re.compile(
    r"\s*Start +\d+: |Internal ctest changing|Test project "
    r"|\s*(?P<done>\d+)/(?P<all>\d+) Test +#\d+: .*"
    r"(   Passed|\*\*\*Skipped|\*\*\*Not Run \(Disabled\)) +[\d.]+ sec$"
)
CLOSING_LINE = re.compile(r"\d+% tests passed, \d+ tests failed out of \d+$")
TESTS_PER_PROGRESS_LINE = 250


@dataclass
class Result:
    name: str
    outcome: str  # "passed", "failed" or "skipped".
    output: str
    skips: list[str]  # The reasons.


def run_ctest(arguments: list[str], junit: Path) -> int:
    """Passes on what ctest prints, apart from its lines for each test and its closing lists."""
    command = ["ctest", "--output-on-failure", "--no-tests=error", "--output-junit", str(junit)]
    command += ["--test-output-size-passed", str(1 << 24), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as ctest:
        assert ctest.stdout is not None
        for line in ctest.stdout:
            if routine := ROUTINE_LINE.match(line):
                if routine["done"] and int(routine["done"]) % TESTS_PER_PROGRESS_LINE == 0:
                    print(f"{routine['done']} of {routine['all']} tests have run", flush=True)
                continue
            print(line, end="", flush=True)
            if CLOSING_LINE.match(line):
                ctest.stdout.read()
    return ctest.returncode


def read_result(case: ElementTree.Element) -> Result:
    name = case.attrib["name"].partition("  # GetParam()")[0]
    output = case.findtext("system-out", "")
    skips = ["".join(groups) or "no reason is given" for groups in SKIP_MESSAGES.findall(output)]
    status = case.attrib["status"]
    if status == "disabled":
        return Result(name, "skipped", output, ["it is disabled"])
    # ctest also calls a test skipped if it could not be started.
    why_not_run = case.find("skipped")
    if why_not_run is not None and why_not_run.attrib["message"].startswith("SKIP_"):
        return Result(name, "skipped", output, skips or ["no reason is given"])
    return Result(name, "passed" if status == "run" else "failed", output, skips)


def read_allowed(path: Path) -> list[list[str]]:
    lines = path.read_text().splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def print_skips(results: list[Result], allowed: list[list[str]] | None) -> bool:
    """Prints a line for each reason. Returns whether all are allowed, as they are with no list."""
    names_by_line = defaultdict(list)
    for result in results:
        for reason in dict.fromkeys(result.skips):
            is_allowed = allowed is None or any(
                fnmatchcase(result.name, name) and fnmatchcase(reason, why) for name, why in allowed
            )
            names_by_line[is_allowed, reason].append(result.name)
    for (is_allowed, reason), names in names_by_line.items():
        label = "Skipped" if is_allowed else "FAILED, since CI allows no such skip"
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        print(f"{label}: {names[0]}{others}: {reason}")
    return all(is_allowed for is_allowed, _ in names_by_line)


def print_tally(results: list[Result]) -> None:
    tried: Counter[str] = Counter()
    for result in results:
        for count, unit in TALLY.findall(result.output):
            tried[unit] += int(count)
    if tried:
        print("Tried:", ", ".join(f"{count:,} {unit}" for unit, count in sorted(tried.items())))


def main(allowed_skips: str, *ctest_arguments: str) -> int:
    allowed = read_allowed(Path(allowed_skips)) if os.environ.get("CI") == "true" else None
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        junit = Path(folder) / "results.xml"
        status = run_ctest(list(ctest_arguments), junit)
        if not junit.exists():  # It only listed the tests, or found none.
            return status
        results = [read_result(case) for case in ElementTree.parse(junit).iter("testcase")]

    print_tally(results)
    skips_are_allowed = print_skips(results, allowed)
    for result in results:
        if result.outcome == "failed":
            print("FAILED:", result.name)
    counts = Counter(result.outcome for result in results)
    print(
        f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
        f" in {time.monotonic() - start:.0f} s"
    )
    return status or (0 if skips_are_allowed else 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
