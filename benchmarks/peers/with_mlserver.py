"""MLServer in one process, with no codecs, metrics, gzip or access log. Its ports are the arguments."""

import asyncio
import sys

import network
import numpy as np
import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceResponse, ResponseOutput


def create_output(name, datatype, array):
    return ResponseOutput(name=name, shape=list(array.shape), datatype=datatype, data=array.ravel().tolist())


class Network(MLModel):
    async def predict(self, payload):
        tensor = payload.inputs[0]
        rows = np.array(tensor.data.root).reshape(tensor.shape)
        labels, probabilities = network.predict(rows)
        outputs = [
            ResponseOutput(name="label", shape=[len(labels)], datatype="BYTES", data=labels),
            create_output("probabilities", "FP64", probabilities),
        ]
        if not payload.outputs:  # A request that names its outputs names the first two.
            outputs.append(create_output("unusual", "BOOL", network.detect_unusual(rows)))
            outputs.append(create_output("cluster", "INT64", network.assign_clusters(rows)))
        return InferenceResponse(model_name=self.name, outputs=outputs)


async def main():
    lean_settings = {"debug": False, "parallel_workers": 0, "metrics_endpoint": None, "gzip_enabled": False}
    settings = Settings(host="127.0.0.1", http_port=int(sys.argv[1]), grpc_port=int(sys.argv[2]), **lean_settings)
    await MLServer(settings).start([ModelSettings(name="iris", implementation=Network)])


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(main())
