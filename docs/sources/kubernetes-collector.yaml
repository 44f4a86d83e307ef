# Runs `accounting collect kubernetes` inside the cluster that it watches.
#
# Set `image` to one of yours that has task-accounting[kubernetes] installed. Then:
#
#   kubectl apply -f kubernetes-collector.yaml
#   kubectl -n accounting create secret generic ledger --from-literal=url=postgresql://...
apiVersion: v1
kind: Namespace
metadata:
  name: accounting
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: collector
  namespace: accounting
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: accounting-collector
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  # This rule is harmless without Kueue, and is needed as soon as Kueue is installed.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues, resourceflavors]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: accounting-collector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: accounting-collector
subjects:
  - kind: ServiceAccount
    name: collector
    namespace: accounting
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
  namespace: accounting
spec:
  replicas: 1  # Two may overlap during an update. Nothing is counted twice.
  selector:
    matchLabels:
      app: accounting-collector
  template:
    metadata:
      labels:
        app: accounting-collector
    spec:
      serviceAccountName: collector
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: collector
          image: your-registry.example/task-accounting
          command: [accounting, collect, kubernetes, --source, prod]
          env:
            - name: ACCOUNTING_DB
              valueFrom:
                secretKeyRef:
                  name: ledger
                  key: url
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
