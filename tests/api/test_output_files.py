import errno
import os
from pathlib import Path

import pytest

from bigs import BigsError
from bigs.api import files
from bigs.api.arguments import bytes_of

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and devices")


def test_full_disk_leaves_the_old_file_and_no_draft(tmp_path):
    def pieces():
        yield b"new"
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "out").write_text("old")
    with pytest.raises(BigsError, match=r"Cannot write .*out: No space left"):
        files.write(path, pieces())
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@posix_only
def test_link_and_mode_survive_a_rewrite(tmp_path):
    (path := tmp_path / "private").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(path)
    files.write(link, [b"a", b"b"])
    assert link.is_symlink() and path.read_text() == "ab" and path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(BigsError, match="overwrite"):
        files.check_outputs(link, reads=[path])


@posix_only
def test_named_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := Path(tmp_path, "pipe"))
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write(path, [b"through"])
        assert reader.read() == b"through" and path.is_fifo()


@pytest.mark.parametrize(("text", "size"), [("512M", 2**29), ("1.5gb", 3 * 2**29), ("2 KiB", 2048), ("7", 7)])
def test_sizes(text, size):
    assert bytes_of(text) == size
