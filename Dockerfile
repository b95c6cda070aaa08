# The base needs Python 3.15 or later as `python3`, and glibc 2.39 or later for orjson's wheel.
ARG BASE=python:3.15-slim-trixie

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
RUN python3 -m venv /opt/iris \
 && python3 -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; e = p['optional-dependencies']; print(*p['dependencies'], *e['onnx'], *e['s3'], sep='\n')" > requirements.txt \
 && /opt/iris/bin/pip install --quiet --no-cache-dir -c constraints.txt -r requirements.txt
COPY . .
RUN /opt/iris/bin/pip install --quiet --no-cache-dir --no-deps .

FROM ${BASE}
COPY --from=build /opt/iris /opt/iris
# Open to any user id, as platforms pick their own.
RUN mkdir -m 1777 /data
ENV PATH=/opt/iris/bin:/usr/local/bin:/usr/bin:/bin IRIS_STORE=/data IRIS_HOST=0.0.0.0 PORT=8000
USER 10001:10001
# /tmp holds large transfers, and a volume keeps it writable on a read-only root.
VOLUME /data /tmp
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', os.getenv('IRIS_PORT') or os.environ['PORT']); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["iris-service"]
CMD ["serve"]
