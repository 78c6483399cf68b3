"""Names are resolved from a table and `connect` is replaced, so even a broken guard would reach
nothing but the test's own server."""

import socket

import pytest

from danlu.recipe.sources import Fetch
from tasks.corpus.reddit import fetcher
from tasks.corpus.reddit.fetcher import fetch_all, is_public
from tests.tasks.corpus.reddit.support import page, redirect

STAND_IN = "203.0.113.7"  # reserved for documentation; here it plays a public address
NAMES = {
    "public.example": [STAND_IN],
    "private.example": ["10.0.0.7"],
    "loopback.example": ["127.0.0.7"],
    "link-local.example": ["169.254.0.7"],
    "several.example": ["10.0.0.7", "192.168.0.7"],
    "mixed.example": ["10.0.0.7", STAND_IN],
}


@pytest.fixture
def dialled(site, monkeypatch):
    """The addresses that the fetcher asked to connect to."""
    asked, connect = [], socket.socket.connect

    def resolve(host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in NAMES[host]]

    def connect_to_site(sock, address):
        asked.append(address[0])
        connect(sock, site.server_address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect_to_site)
    monkeypatch.setattr(fetcher, "is_public", lambda each: each == STAND_IN or is_public(each))
    site.answers = {"/a": page(1)}
    return asked


def fate_of(link, **settings):
    visits = []
    fetch_all([link], Fetch(delay=0, retries=0, **settings), lambda _: None, visits.append)
    return visits[0].refusal[0] if visits[0].refusal else "kept"


@pytest.mark.parametrize("name", ["private", "loopback", "link-local", "several"])
def test_a_name_with_a_private_address_is_refused(dialled, name):
    assert fate_of(f"http://{name}.example/a") == "private_address"
    assert not dialled


@pytest.mark.parametrize("path", ["/a", "/robots.txt"])
def test_so_is_a_redirect_to_one(dialled, site, path):
    site.answers[path] = redirect("http://private.example/a")
    assert fate_of("http://public.example/a") == "private_address"
    assert set(dialled) == {STAND_IN}


def test_of_several_addresses_only_the_public_one_is_used(dialled):
    assert fate_of("http://mixed.example/a") == "kept"
    assert set(dialled) == {STAND_IN}


def test_an_address_that_needs_no_resolving_passes_the_same_guard(dialled, monkeypatch):
    monkeypatch.setattr(fetcher, "is_public", lambda _: False)
    assert fate_of(f"http://{STAND_IN}/a") == "private_address"
    assert not dialled


def test_the_recipe_can_allow_private_addresses(dialled):
    assert fate_of("http://private.example/a", allow_private=True) == "kept"
    assert set(dialled) == {"10.0.0.7"}


def test_which_addresses_are_public():
    private = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.0.7 172.16.0.1 192.168.1.1 224.0.0.1 240.0.0.1
    :: ::1 fe80::1%eth0 fec0::1 fc00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
    2002:a00:1:: 2130706433 0177.0.0.1 127.1
    """
    assert not [address for address in private.split() if is_public(address)]
    assert all(map(is_public, ["11.0.0.1", "172.32.0.1", "2400::1", "64:ff9b::b00:1"]))
