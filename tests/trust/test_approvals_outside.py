"""Approvals, rules and the audit log through the real command and its API."""

import json

from paw.home.secrets import Secrets
from tests.support.model import script
from tests.support.outside import frames_of, until


def writing(file, content="x"):
    return script({"calls": [("append_file", {"file_path": str(file), "content": content})]})


def park(paw, text, session):
    with paw.stream(text, session) as response:
        return next(frame for frame in frames_of(response) if frame.get("type") == "approval")


def pending(paw, session):
    listed = paw.http.get("/api/approval/list", params={"session_id": session}).json()
    return [approval["request_id"] for approval in listed["pending_approvals"]]


def finished(paw, session):
    until(lambda: paw.chat(session)["status"] == "idle")
    return json.dumps(paw.history(session))


def test_the_routes(served, tmp_path):
    asked = park(served, writing(tmp_path / "a"), "routes")["request_id"]
    assert (pending(served, "routes"), pending(served, "other")) == ([asked], [])
    pushed = served.http.get("/api/console/push-messages?session_id=routes").json()
    assert pushed["pending_approvals"][0]["agent_id"] == "default"

    def post(verb, **body):
        body = {"request_id": asked, "session_id": "routes", **body}
        return served.http.post(f"/api/approval/{verb}", json=body).status_code

    assert post("approve", request_id="0" * 36) == 404
    assert post("approve", session_id="other") == 403
    assert [post("approve", scope="exact"), post("approve"), post("deny")] == [200, 409, 409]
    finished(served, "routes")
    served.ask(writing(tmp_path / "a"), "routes")
    assert (tmp_path / "a").read_text() == "xx"
    asked = park(served, writing(tmp_path / "b"), "routes")["request_id"]
    assert post("deny", reason="not that one") == 200
    assert "not that one" in finished(served, "routes")
    query = {"chat": served.chat("routes")["id"], "kind": "approval"}
    entries = served.http.get("/api/audit", params=query).json()
    assert [entry["decision"] for entry in entries] == ["denied", "chat"]


def test_a_question_survives_kill_and_always_holds_until_it_is_revoked(stopped, tmp_path):
    file = tmp_path / "docs" / "a"
    asked = park(stopped.start(), writing(file), "s")["request_id"]
    stopped.kill()
    assert pending(stopped.start(), "s") == [asked]
    listed = stopped.cli("approvals").stdout
    assert f"> write {file}" in listed
    assert f"would add: allow write {file.parent}/**" in listed
    assert stopped.cli("approvals", "approve", "--always", input="n\n").returncode != 0
    assert stopped.cli("approvals", "approve", "--always", input="y\n").returncode == 0
    finished(stopped, "s")
    stopped.kill()
    stopped.start().ask(writing(file), "t")
    assert file.read_text() == "xx"
    assert "policy:learned_" in stopped.cli("policy", "explain", "--write", str(file)).stdout
    (rule,) = json.loads(stopped.cli("policy", "list", "--json").stdout)
    assert stopped.cli("policy", "revoke", rule["name"]).returncode == 0
    assert stopped.http.delete(f"/api/policy/rules/{rule['name']}").status_code == 404
    park(stopped, writing(file), "t")
    assert stopped.cli("approvals", "deny", "-r", "enough").returncode == 0
    assert "enough" in finished(stopped, "t")
    rows = stopped.cli("audit", "--kind", "approval").stdout.splitlines()
    assert [row.split()[4] for row in rows[1:]] == ["always", "denied"]


def test_the_prompt_in_the_terminal(served, tmp_path):
    with served.terminal("-s", "terminal") as child:
        for name, keys in (("a", ["y"]), ("b", ["n", "wrong place"])):
            child.expect_exact("\x1b[?2004h")  # the prompt is ready
            child.sendline(writing(tmp_path / name, "\x1b[2J"))
            child.expect_exact(r"| +\x1b[2J")
            for prompt, typed in zip(["[n]o", "Why not"], keys, strict=False):
                child.expect_exact(prompt)
                child.sendline(typed)
            child.expect_exact("done")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert "wrong place" in finished(served, "terminal")


def test_an_unattended_ask_fails_at_once(served, tmp_path):
    result = served.cli("ask", "--unattended", writing(tmp_path / "a"))
    assert (result.returncode, "needed approval" in result.stderr) == (1, True)


def test_a_question_is_announced_on_a_v1_stream(served, tmp_path):
    message = {"role": "user", "content": writing(tmp_path / "a")}
    body = {"model": "default", "messages": [message], "stream": True}
    with served.http.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        question = next(line for line in lines if "waits for approval" in line)
        assert f"write {tmp_path}/a" in question
        asked = question.partition("approvals approve ")[2][:8]
        served.http.post("/api/approval/approve", json={"request_id": asked}).raise_for_status()
        assert "data: [DONE]" in list(lines)
    assert (tmp_path / "a").exists()


def test_api_replies_are_masked(served, tmp_path):
    Secrets(served.home).set("KEY", value := "dummy-stored-value")
    frame = park(served, writing(tmp_path / value, value), "masked")
    routes = ("approval/list", "audit", f"chats/{served.chat('masked')['id']}")
    for reply in (json.dumps(frame), *(served.http.get(f"/api/{r}").text for r in routes)):
        assert "[secret KEY]" in reply
        assert value not in reply
    served.stop_turn("masked")


def test_a_rule_with_a_dot_in_its_name_can_be_revoked(stopped):
    stopped.start()
    policy, kept = stopped.home.agent("default").policy, "  example: {action: deny, run: x}\n"
    policy.write_text(f"rules:\n  example.org: {{action: allow, connect: example.org}}\n{kept}")
    assert stopped.cli("policy", "revoke", "example.org").returncode == 0
    assert policy.read_text() == f"rules:\n{kept}"
