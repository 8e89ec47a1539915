"""`.pipe` files, written as RocketRide's editor saves them."""

import json


def component(name, provider, *links, **config):
    """A link is `sender:lane`, or `kind@caller` for a control connection."""
    inputs = [link.split(":") for link in links if ":" in link]
    controls = [link.split("@") for link in links if "@" in link]
    written = {
        "input": [{"lane": lane, "from": sender} for sender, lane in inputs],
        "control": [{"classType": kind, "from": caller} for kind, caller in controls],
    }
    ui = {"position": {"x": 20, "y": 200}, "nodeType": "default"}
    entry = {"id": name, "provider": provider, "config": config, "ui": ui}
    return entry | {key: value for key, value in written.items() if value}


def source(name="in", provider="webhook"):
    return component(name, provider, hideForm=True, mode="Source", parameters={}, type=provider)


def write_pipe(path, *components, **fields):
    pipe = {
        "components": list(components),
        "project_id": "0b1f6c1e-5a52-4f0e-9d51-7c2a3e8f4b10",
        "viewport": {"x": 0, "y": 0, "zoom": 1},
        "version": 1,
        **fields,
    }
    path.write_text(json.dumps(pipe, indent=2), encoding="utf-8")
    return path
