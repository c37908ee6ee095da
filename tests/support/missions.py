"""A model that plans a mission, and does whichever story it is told to."""

import json
import re

from tests.support import model as scripted


def plan(count, passing=0):
    stories = [
        {
            "id": n,
            "title": f"Story {n}",
            "acceptanceCriteria": ["It stands."],
            "passes": n <= passing,
        }
        for n in range(1, count + 1)
    ]
    return json.dumps({"userStories": stories}, indent=1)


def carrying_out(model, wait, count=3):
    """Each story adds its number to work.log."""
    respond = model.respond

    def step(messages):
        path = re.search(r"are in (\S+):", messages[0]["content"])
        last = scripted.text_of(messages[-1])
        if path and (story := re.search(r"Work on it.\n(\d+)", last)):
            marking = {"file_path": f"{path[1]}/prd.json", "content": plan(count, int(story[1]))}
            return {
                "calls": [
                    ("append_file", {"file_path": "work.log", "content": story[1]}),
                    ("write_file", marking),
                ]
            }
        if path and "Write prd.json" in last:
            return {
                "calls": [
                    ("write_file", {"file_path": f"{path[1]}/prd.json", "content": plan(count)})
                ]
            }
        return {"text": "That is done."}

    def working(url, headers, body):
        status, sent, _ = respond(url, headers, body)
        chosen = step(json.loads(body)["messages"]) | {"wait": wait}
        return status, sent, scripted._blocks(chosen, len(model.requests), len(body) // 4)

    model.respond = working
