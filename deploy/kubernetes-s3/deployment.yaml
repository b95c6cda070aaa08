apiVersion: apps/v1
kind: Deployment
metadata:
  name: iris-service
spec:
  template:
    spec:
      containers:
        - name: serve
          # In an empty store, one replica trains the first model while the others wait.
          args: [serve, --log-format=json, --drain-seconds=5]
          envFrom:
            - secretRef: { name: iris-service-token }
            - secretRef: { name: iris-service-store }
          volumeMounts:
            - { mountPath: /data, $patch: delete }
      volumes:
        - { name: store, $patch: delete }
