"""The inspector's data, from an app in this process."""

from contextlib import contextmanager

from starlette.testclient import TestClient

from cuecard.server import create_app


class Inspected:
    def __init__(self, http):
        self.http, self.id = http, http.post("/conversations").json()["id"]

    def user(self, text):
        self.http.post(f"/conversations/{self.id}/messages", json={"text": text})
        return self.seen()

    def seen(self, after=0):
        return self.http.get(f"/inspector/conversations/{self.id}", params={"after": after}).json()


@contextmanager
def serving(host, **options):
    with host, TestClient(create_app(host, **options), "http://127.0.0.1", client=("127.0.0.1", 1)) as http:
        yield http
