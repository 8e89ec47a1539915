"""The reference engine: a stand-in for RocketRide whose thread dispatch is known.

It is a program of its own, and imports nothing from the rest of the project.

    SDK --WebSocket--> server --> task --JSON lines--> pipe --> node
                       `- one process -'               `- one process a pipe -'
"""
