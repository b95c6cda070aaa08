# An image that holds its model, and needs no store volume. Build it in a directory that holds model.npz.
# IMAGE is built from the main Dockerfile, and provides Python 3.15.
ARG IMAGE=iris-service
FROM ${IMAGE}
ARG MODEL=iris
ENV IRIS_STORE=/models IRIS_BOOTSTRAP=false
USER 0
COPY model.npz /model.npz
RUN mkdir -m 755 /models && iris-service import /model.npz --model "$MODEL" && rm /model.npz
USER 10001:10001
