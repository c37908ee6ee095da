"""Chats: the actor that owns each, and the stream of frames that tells of its turns."""
