"""The script on the Windows side that runs Python, and ends all it started when stdin hangs up.

Wine detaches its processes from their Linux parents and groups, and other runs share its server.
Only a Job Object can tell which of them are ours.
"""

import os
import sys
import threading
from pathlib import Path


def main() -> None:
    sys.path.append(str(Path(__file__).parents[2]))
    from provision import host

    enclosure = host.Enclosure()
    process = enclosure.spawn([sys.executable, *sys.argv[1:]], Path.cwd(), os.environ, None)
    assert process.stdin is not None
    process.stdin.close()

    def await_hang_up() -> None:
        os.read(0, 1)
        process.kill()

    threading.Thread(target=await_hang_up, daemon=True).start()
    code = process.wait()
    enclosure.close()
    # Linux keeps only the low byte, which could turn a crash into a success. A normal exit would
    # wait for the read of stdin.
    os._exit(min(code, 255))


if __name__ == "__main__":
    main()
