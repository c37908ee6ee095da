"""Steps of the scripted model that several modules use."""

WORDS = "one two three four five six seven eight"
SLOW = {"text": WORDS, "delay": 0.1}
ENDLESS = {"text": "on and " * 1000, "delay": 0.1}
NOW = {"calls": [("get_current_time", {})]}


def file_task(name):
    """Leaves "milk, rye" in a file, and ends by saying "Saved."."""
    return (
        {"calls": [("write_file", {"file_path": name, "content": "milk, bread"})]},
        {"calls": [("edit_file", {"file_path": name, "old_text": "bread", "new_text": "rye"})]},
        {"calls": [("read_file", {"file_path": name}), ("glob_search", {"pattern": name})]},
        "Saved.",
    )
