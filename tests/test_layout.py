import re
from pathlib import Path


def test_test_modules_do_not_import_each_other():
    """What two of them share goes into a module of its own, or into tests/support."""
    imports_a_test = re.compile(r"^\s*(from|import) tests\b.*\btest_", re.MULTILINE)
    modules = Path(__file__).parent.rglob("*.py")
    assert [path.name for path in modules if imports_a_test.search(path.read_text())] == []
