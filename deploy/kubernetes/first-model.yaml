apiVersion: batch/v1
kind: Job
metadata:
  name: iris-service-first-model
spec:
  backoffLimit: 6 # It fails until store-owner.yaml has made the volume writable.
  ttlSecondsAfterFinished: 30 # A Job's template is immutable, so it must be gone before a new image is applied.
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: train
          image: iris-service
          # Applying the manifests again must not add a version.
          command: [sh, -ec, 'models=$(iris-service models --json); [ "$models" != "[]" ] || iris-service train']
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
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
          emptyDir: { sizeLimit: 1Gi }
