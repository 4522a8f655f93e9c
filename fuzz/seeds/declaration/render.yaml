apiVersion: example.com/v1
kind: Render
plural: renders
suspend: spec.suspend
podSets:
  - {template: spec.roles.*.template, count: [{path: spec.roles.*.replicas, atMost: spec.most}], hosts: spec.hosts}
helperPods:
  - {name: helper, when: {field: spec.mode, in: [""]}, template: spec.helper, default: {spec: {containers: [{name: a}]}}}
active: {any: [{field: status.running}, {condition: Busy}]}
ready: {sum: [status.running], atLeast: spec.roles.*.replicas}
failed: {all: [{field: status.phase, notIn: ["", Fine]}]}
refuse: [{when: {field: spec.auto}, message: refused}]
---
spec:
  roles:
    a:
      replicas: 2
      template:
        metadata: {labels: {a: b}, annotations: {kueue.x-k8s.io/podset-required-topology: rack}}
        spec:
          nodeSelector: {zone: a}
          tolerations: [{key: a}]
          containers: [{name: a, env: [{name: A}], ports: [{containerPort: 1}], resources: {limits: {cpu: 1.5}}}]
status: {running: 2, conditions: [{type: Busy, status: "True"}]}
