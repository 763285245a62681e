apiVersion: v2
name: thanos-receive-controller
description: Keeps the hashrings file of Thanos Receive in step with its StatefulSets
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.29.0-0"
