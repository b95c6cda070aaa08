# By default a CSI driver skips fsGroup on a ReadWriteMany volume, so a new one belongs to root.
# This is the only pod that runs as root. Nothing waits for it, so remove it if your volume is already writable.
apiVersion: batch/v1
kind: Job
metadata:
  name: iris-service-store-owner
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 30
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsUser: 0
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: chown
          image: iris-service
          command: [chown, "10001:10001", /data]
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { cpu: 100m, memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL], add: [CHOWN] }
          volumeMounts:
            - { name: store, mountPath: /data }
      volumes:
        - name: store
          persistentVolumeClaim: { claimName: iris-service-store }
