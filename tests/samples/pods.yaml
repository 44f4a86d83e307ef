apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"Pod"}
    creationTimestamp: 2026-03-10T08:00:00Z
    labels:
      country: no
      rate: 1e3
      user: 007
    name: train
    namespace: ml
    uid: 3f6c1d52-train
  spec:
    containers:
    - name: main
      resources:
        requests:
          cpu: 1.5
          memory: 2Gi
          nvidia.com/gpu: "2"
    nodeName: n1
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-03-10T08:30:00Z"
      status: "True"
      type: PodScheduled
    containerStatuses:
    - name: main
      state:
        terminated:
          exitCode: 0
          finishedAt: "2026-03-10T10:30:00Z"
    phase: Succeeded
kind: List
metadata:
  resourceVersion: ""
