"""One module for each platform, named as `type` names it. None is loaded until it is needed."""
