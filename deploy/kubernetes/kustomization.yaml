apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, store-owner.yaml, first-model.yaml, deployment.yaml, service.yaml, autoscaler.yaml]
images:
  - name: iris-service
    newName: registry.example.com/iris-service
    newTag: 0.1.0
# There is no default token. Make one with: echo "IRIS_TOKEN=$(openssl rand -hex 24)" > token.env
secretGenerator:
  - name: iris-service-token
    envs: [token.env]
generatorOptions:
  disableNameSuffixHash: true
