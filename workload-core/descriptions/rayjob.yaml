# The pod sets of the cluster come from the table of known kinds.
apiVersion: ray.io/v1
kind: RayJob
suspend: spec.suspend
# A job that is sent to an existing cluster runs on that cluster's quota.
skip: {field: spec.clusterSelector}
helperPods:
  - name: submitter
    when: {field: spec.submissionMode, in: ["", K8sJobMode]}
    template: spec.submitterPodTemplate
    # What KubeRay runs when the job has no template.
    default:
      spec:
        restartPolicy: Never
        containers:
          - name: ray-job-submitter
            resources:
              requests: {cpu: 500m, memory: 200Mi}
              limits: {cpu: "1", memory: 1Gi}
    imageFrom: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image
active: {field: status.jobDeploymentStatus, notIn: ["", Suspended]}
ready: {field: status.rayClusterStatus.state, in: [ready]}
succeeded:
  all:
    - {field: status.jobDeploymentStatus, in: [Complete]}
    - {field: status.jobStatus, in: [SUCCEEDED]}
failed: {field: status.jobDeploymentStatus, in: [Complete, Failed, ValidationFailed]}
message: status.message
refuse:
  - when: {field: spec.shutdownAfterJobFinishes, in: ["", false]}
    message: set spec.shutdownAfterJobFinishes, or the cluster would outlive its quota
  - when: {field: spec.rayClusterSpec.enableInTreeAutoscaling}
    message: turn spec.rayClusterSpec.enableInTreeAutoscaling off, since the autoscaler would add pods that have no quota
