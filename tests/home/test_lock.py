"""How clients find the daemon."""

import threading

from paw.home import lock
from paw.home.layout import Home


def test_a_client_never_takes_a_dead_daemons_url_for_the_new_one(tmp_path, monkeypatch):
    home, seen, try_lock = Home(tmp_path), [], lock._try_lock
    client = threading.Thread(target=lambda: seen.append(lock.find(home)))
    with lock.hold(home) as announce:
        announce("http://old")

    def look_just_after_it_is_taken(file, kind):
        taken = try_lock(file, kind)
        if threading.current_thread() is not client:
            client.start()
            client.join(0.2)
        return taken

    monkeypatch.setattr(lock, "_try_lock", look_just_after_it_is_taken)
    with lock.hold(home):
        client.join()
    assert [running.url for running in seen] == [""]
