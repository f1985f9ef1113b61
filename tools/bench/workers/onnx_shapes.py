"""One ONNX Runtime session that serves many shapes of a text model, as irc_shapes.c does.

Usage: onnx_shapes.py THREADS MODEL FOLDER RESULTS BATCHxTOKENS...
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx_peer import onnxruntime_options, serve


def main() -> None:
    threads, model, folder, results, *shapes = sys.argv[1:]
    options = onnxruntime_options(int(threads))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feeds = []
    for index, shape in enumerate(shapes):
        extents = [int(extent) for extent in shape.split("x")]
        feed = {}
        for position, entry in enumerate(session.get_inputs()):
            path = Path(folder, f"input_{index}_{position}.bin")
            feed[entry.name] = np.fromfile(path, np.int64).reshape(extents)
        feeds.append(feed)
        np.save(Path(results, f"output_{index}.npy"), session.run(None, feed)[0])

    def run() -> None:
        for feed in feeds:
            session.run(None, feed)

    serve(run)


if __name__ == "__main__":
    main()
