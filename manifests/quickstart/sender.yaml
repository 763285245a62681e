# A stateless ruler, as a stand-in for Prometheus. Every 2s it writes ten series of the metric `hello`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-sender
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-sender
  template:
    metadata:
      labels:
        app.kubernetes.io/name: thanos-sender
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sender
          image: thanosio/thanos
          args:
            - rule
            - --data-dir=/tmp/rule
            - --eval-interval=2s
            - --query=thanos-query:10902
            - --rule-file=/etc/sender/rules.yaml
            - --remote-write.config-file=/etc/sender/remote-write.yaml
          readinessProbe:
            httpGet:
              path: /-/ready
              port: 10902
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: sender, mountPath: /etc/sender}
      volumes:
        - {name: sender, configMap: {name: thanos-sender}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: thanos-sender
data:
  remote-write.yaml: |
    remote_write:
      - url: http://thanos-receive-router:19291/api/v1/receive
        queue_config: {batch_send_deadline: 1s}
  rules.yaml: |
    groups:
      - name: hello
        partial_response_strategy: warn
        rules:
          - {record: hello, expr: time(), labels: {number: "0"}}
          - {record: hello, expr: time(), labels: {number: "1"}}
          - {record: hello, expr: time(), labels: {number: "2"}}
          - {record: hello, expr: time(), labels: {number: "3"}}
          - {record: hello, expr: time(), labels: {number: "4"}}
          - {record: hello, expr: time(), labels: {number: "5"}}
          - {record: hello, expr: time(), labels: {number: "6"}}
          - {record: hello, expr: time(), labels: {number: "7"}}
          - {record: hello, expr: time(), labels: {number: "8"}}
          - {record: hello, expr: time(), labels: {number: "9"}}
