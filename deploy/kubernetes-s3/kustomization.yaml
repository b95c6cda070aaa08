# The store is a bucket, so there is no persistent volume. Make ../kubernetes/token.env, and store.env with IRIS_STORE
# and the AWS_* variables.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
secretGenerator:
  - name: iris-service-store
    envs: [store.env]
patches:
  - path: deployment.yaml
  - target: { kind: PersistentVolumeClaim }
    patch: "{ $patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: any } }"
  - target: { kind: Job }
    patch: "{ $patch: delete, apiVersion: batch/v1, kind: Job, metadata: { name: any } }"
