import gzip
import json

from danlu.io.store import Store
from tests.support import prose
from tests.tasks.corpus.reddit.support import page, post, records_in, serving, write_warc


def test_dumps_pages_and_the_crawl_can_all_be_on_s3(s3_bucket, tmp_path):
    bucket = Store(s3_bucket)
    keys = {
        "workspace": bucket.locate("workspace"),
        "path": bucket.locate("dumps"),
        "pages": bucket.locate("crawl"),
        "fetch": {"allow_private": True, "delay": 0},
    }
    with serving() as site:
        posts = "\n".join(json.dumps(post(name, f"{site.url}/{name}")) for name in "ab")
        bucket.write("dumps/RS.gz", gzip.compress(posts.encode()))
        write_warc(tmp_path / "a.warc.gz", {f"{site.url}/a": page(1)})
        bucket.upload(tmp_path / "a.warc.gz", "crawl/a.warc.gz")
        site.answers = {"/b": page(2)}
        first, again = records_in(tmp_path, **keys), records_in(tmp_path, **keys)
    assert {record.id: record.text for record in first} == {"a": prose(1), "b": prose(2)}
    assert again == first
    assert site.hits == {"/robots.txt": 1, "/b": 1}
