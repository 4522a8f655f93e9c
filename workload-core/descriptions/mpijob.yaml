# The pod sets come from the table of known kinds.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
suspend: spec.runPolicy.suspend
priorityClass: spec.runPolicy.schedulingPolicy.priorityClass
active: {field: status.replicaStatuses.*.active}
ready: {condition: Running}
succeeded: {condition: Succeeded}
failed: {condition: Failed}
