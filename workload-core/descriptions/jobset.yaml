# The pod sets come from the table of known kinds.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
suspend: spec.suspend
active: {field: "status.replicatedJobsStatus[*].active"}
ready:
  sum: ["status.replicatedJobsStatus[*].ready", "status.replicatedJobsStatus[*].succeeded"]
  atLeast: "spec.replicatedJobs[*].replicas"
succeeded: {condition: Completed}
failed: {condition: Failed}
