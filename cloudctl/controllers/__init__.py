"""The controllers, each in its own folder, and the rules that they share. `registry.py` lists them.

Each folder has `settings` for its section of the config, `spec` for its rights and how it is built, `plan`
or the like for its pure rules, and `controller` for the steps that the runtime calls. Controllers do not
import each other: one wakes another through `hints`.
"""
