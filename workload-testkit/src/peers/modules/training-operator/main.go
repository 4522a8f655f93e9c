// Runs the training operator's controllers with their default configuration.
// The stock program serves its webhooks, which only validate, on every interface.
package main

import (
	"flag"
	"log"

	api "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/kubeflow/training-operator/pkg/config"
	controllers "github.com/kubeflow/training-operator/pkg/controller.v1"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	health := flag.String("health", "0", "address of /readyz")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	config.Config.PyTorchInitContainerImage = config.PyTorchInitContainerImageDefault
	config.Config.PyTorchInitContainerMaxTries = config.PyTorchInitContainerMaxTriesDefault
	config.Config.MPIKubectlDeliveryImage = config.MPIKubectlDeliveryImageDefault

	must(api.AddToScheme(scheme.Scheme))
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		HealthProbeBindAddress: *health,
		Metrics:                metrics.Options{BindAddress: "0"},
	})
	must(err)

	for _, setUp := range controllers.SupportedSchemeReconciler {
		must(setUp(manager, common.GenNonGangSchedulerSetupFunc(), 1))
	}
	must(manager.AddReadyzCheck("started", healthz.Ping))
	must(manager.Start(ctrl.SetupSignalHandler()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
