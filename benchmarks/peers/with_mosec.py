"""mosec, with orjson both ways. BATCH is the maximum batch size. With UNUSUAL, it gives that output too."""

import os
from operator import itemgetter

import network
import orjson
from mosec import Server, Worker

BATCH = int(os.environ["BATCH"])
predict_objects = network.predict_batch if os.environ["UNUSUAL"] else network.predict_objects
get_values = itemgetter(*network.FEATURES)


class Predict(Worker):
    def deserialize(self, data):
        return get_values(orjson.loads(data))

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        return predict_objects(data) if BATCH > 1 else predict_objects([data])[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Predict, max_batch_size=BATCH, max_wait_time=1, route="/predict")
    server.run()
