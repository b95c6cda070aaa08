apiVersion: apps/v1
kind: Deployment
metadata:
  name: iris-service
spec:
  selector:
    matchLabels: { app: iris-service }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: iris-service }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named iris would set IRIS_PORT.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: serve
          image: iris-service
          # Draining gives the Service time to stop sending requests here. Memory limits follow `resources`.
          args: [serve, --no-bootstrap, --log-format=json, --drain-seconds=5, --network-store]
          envFrom:
            - secretRef: { name: iris-service-token }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: store
          persistentVolumeClaim: { claimName: iris-service-store }
        - name: tmp
          emptyDir: { sizeLimit: 5Gi }
