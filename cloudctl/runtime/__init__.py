"""What every controller runs on. Nothing here calls the API server or AWS itself.

An `informer` keeps a `cache` current. A controller's `sources` put keys on its `queue`. A `worker` takes a
batch of them, the `driver` takes the `controller` through its steps, and the worker turns the outcomes into
retries and delays. The `manager` starts and stops all of these. `preview` runs the same steps for the
read-only commands. Start with `controller`.
"""
