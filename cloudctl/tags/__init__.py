"""Plans and writes the tags of any EC2 resource, and keeps track of which ones are ours.

`rules` and `tables` give the wanted values. `resource_plan` holds them against a resource's tags, its
`marker` and the `known_tags`. The `engine` applies the plans through `writer` and `batcher`, and the `audit`
finds what has drifted, and the `orphans`. Both tagging and volumeTagging are built on this.
"""
