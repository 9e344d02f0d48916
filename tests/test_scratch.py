import pytest

from histoloop_server.storage import scratch


def test_the_cache_keeps_to_its_size_and_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_GRACE_S", 0)
    cache, fetched = scratch.DiskCache(tmp_path, 250), []
    for name in "abacab":
        assert cache.path(name, lambda path: fetched.append(path.write_bytes(bytes(100)) and path.name)).exists()
    assert (fetched, sorted(path.name for path in tmp_path.iterdir())) == (list("abcb"), ["a", "b"])


def test_a_fetch_that_fails_leaves_nothing_behind(tmp_path):
    def fail(path):
        path.write_bytes(b"half")
        raise ConnectionError

    with pytest.raises(ConnectionError):
        scratch.DiskCache(tmp_path, 100).path("a", fail)
    assert not list(tmp_path.iterdir())


def test_only_the_scratch_folders_of_ended_processes_are_cleared(tmp_path):
    own = scratch.scratch_folder(tmp_path)
    (left := tmp_path / "scratch" / "left").mkdir()
    scratch.scratch_folder(tmp_path)
    assert (own.exists(), left.exists()) == (True, False)
