"""A scripted stand-in for a language model, so that the example runs with no key. It understands nothing.

It plays three fixed cells, which fit the bug in sample/ and no other.
"""

import sys

from ferrule import FakeLLMClient, current_runtime

NOTICE = """\
No model is configured, so a scripted model stands in. The shell, the edit and the test runs are real.
For a real one, set FERRULE_MODEL to anthropic/NAME or openai/NAME, or set model in ferrule.toml."""

FIND = """\
report = await self.shell.run(tests)
failed = [line.split()[1] for line in report.stderr.splitlines() if line.startswith("FAIL:")]
todos = [self.todos.add(f"Make {name} pass") for name in failed]
(found,) = (await self.shell.run("grep -rn 'def median' --include='*.py' .")).matches
print(report, await self.shell.read(found.path, lines=(found.start, found.start + 3)))"""

EDIT = """\
even = "    if len(ordered) % 2 == 0:\\n        return mean(ordered[middle - 1 : middle + 1])\\n"
last = "    return ordered[middle]\\n"
print(await self.shell.replace(found.path, last, even + last))"""

CHECK = """\
report = await self.shell.run(tests)
if not report.success:
    return_result(f"The tests still fail: {report.stderr}")
for todo in todos:
    self.todos.done(todo.id)
return_result("median took the upper of the two middle values, where it should take their mean.")"""


def unless_configured() -> FakeLLMClient | None:
    """The stand-in, or None where there is a real model."""
    if current_runtime().model_name:
        return None
    print(NOTICE, file=sys.stderr)
    return FakeLLMClient([FIND, EDIT, CHECK])
