import tarfile
import zipfile

import pytest

from ferrule.cli.init import FILES

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_holds_every_file_of_the_package_and_the_starter(built, wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == files_under(built / "source" / "src") | {f"ferrule/cli/starter/{name}" for name in FILES}
    assert {"html", "css", "js", "typed", "pyi"} <= {name.rpartition(".")[2] for name in packed}
    assert any("/migrations/versions/" in name for name in packed)


def test_the_sdist_holds_nothing_that_git_ignores(built):
    with tarfile.open(next(built.glob("dist/*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert packed - files_under(built / "source") == {"PKG-INFO"}
    assert {name.partition("/")[0] for name in packed if name.startswith(".")} <= {".gitignore"}
    assert {"LICENSE", "README.md", "docs/tour.md"} <= packed
