apiVersion: v2
name: feditd-coordinator
description: The coordinator of a federation of feditd sites
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
