"""Keeps each Widget's colour in its status, and posts an Event whenever a handler runs."""

import kopf

WIDGETS = ("example.wildgate.dev", "v1", "widgets")


@kopf.on.create(*WIDGETS)
@kopf.on.update(*WIDGETS)
def paint(body, spec, patch, **_):
    patch.status["colour"] = spec["colour"]
    kopf.info(body, reason="Painted", message=spec["colour"])


@kopf.on.delete(*WIDGETS)
def strip(body, spec, **_):
    kopf.info(body, reason="Stripped", message=spec["colour"])
