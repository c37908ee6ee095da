"""A model with a strict window."""

import json


def strict(model, window, said="maximum context length is {} tokens"):
    """It counts a token for four bytes. Gives the list of requests that it has had to refuse."""
    respond, refused = model.respond, []

    def checked(url, headers, body):
        usual = respond(url, headers, body)
        if usual[0] == 400 or len(body) // 4 > window:
            refused.append(len(body) // 4)
            return 400, {}, [(0, json.dumps({"error": {"message": said.format(window)}}).encode())]
        return usual

    model.respond = checked
    return refused
