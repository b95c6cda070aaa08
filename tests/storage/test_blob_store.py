"""The contract of `BlobStore`, on each back end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from iris_service.core.errors import ConflictError
from iris_service.storage.registry import ModelRegistry, open_registry


@pytest.fixture(params=["directory", "s3"])
def blobs(request, tmp_path):
    return open_registry(request.getfixturevalue("s3_location") if request.param == "s3" else tmp_path / "store").blobs


@pytest.mark.parametrize("size", [0, 16_383, 16_384, 16_385, 2**20])
def test_put_get_list_and_delete(blobs, size):
    assert (blobs.get("a/b/c"), blobs.get_etag("a/b/c"), blobs.list("a")) == (None, None, [])
    content = (bytes(range(251)) * size)[:size]
    blobs.put("a/b/c", content)
    assert (blobs.get("a/b/c"), blobs.list("a"), blobs.list("a/b")) == (content, ["b"], ["c"])
    for _ in range(2):
        blobs.delete("a/b/c")
    assert (blobs.get("a/b/c"), blobs.list("a/b")) == (None, [])


def test_etag_changes_when_the_blob_is_replaced(blobs):
    blobs.put("key", b"1")
    etag = blobs.get_etag("key")
    assert blobs.get_etag("key") == etag
    blobs.put("key", b"2")
    assert blobs.get_etag("key") != etag


def test_conditional_put_writes_only_if_the_content_matches(blobs):
    blobs.put("key", b"1", expected=None)
    for key, expected in ("key", None), ("key", b"0"), ("absent", b"1"), ("absent", b""):
        with pytest.raises(ConflictError):
            blobs.put(key, b"2", expected=expected)
    assert (blobs.get("key"), blobs.get("absent")) == (b"1", None)
    blobs.put("key", b"2", expected=b"1")
    assert blobs.get("key") == b"2"


def increment_with_conditional_put(blobs):
    while True:
        content = blobs.get("a/counter")
        with suppress(ConflictError):
            return blobs.put("a/counter", b"%d" % (int(content or 0) + 1), expected=content, durable=False)


def increment_under_lock(blobs):
    with blobs.lock("a"):
        blobs.put("a/counter", b"%d" % (int(blobs.get("a/counter") or 0) + 1), durable=False)


@pytest.mark.parametrize("increment", [increment_with_conditional_put, increment_under_lock])
def test_concurrent_updates_are_not_lost(blobs, increment):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment, [blobs] * 200))
    assert blobs.get("a/counter") == b"200"


def test_lease_ends_when_the_blob_is_closed(blobs):
    with closing(blobs.create_leased("a/input")) as blob:
        assert blobs.get("a/input") == b""
        blob.write_chunks([b"ro", b"ws"])
        blobs.remove_temporary_files()
        assert blobs.is_leased("a/input")
    assert (blobs.is_leased("a/input"), blobs.is_leased("a/absent"), blobs.get("a/input")) == (False, False, b"rows")


def test_listing_has_more_than_one_page(blobs):
    names = [f"{index}.npz" for index in range(1100)]  # S3 returns at most 1,000 keys in a page.
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: blobs.put(f"models/many/{name}", b"", durable=False), names))
    assert sorted(blobs.list("models/many")) == sorted(names)
    assert ModelRegistry(blobs).list_versions("many") == list(range(1, 1100))


def test_lock_is_reentrant_and_is_not_listed(blobs):
    with blobs.lock(""), blobs.lock("a"), blobs.lock("a"):
        blobs.put("a/b", b"1")
        assert (blobs.list(""), blobs.list("a")) == (["a"], ["b"])


def test_listing_excludes_keys_that_only_share_the_prefix(blobs):
    blobs.put("a/b", b"")
    blobs.put("ab/c", b"")
    assert blobs.list("a") == ["b"]
