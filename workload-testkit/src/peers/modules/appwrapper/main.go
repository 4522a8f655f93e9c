// Runs AppWrapper's controllers and webhooks with their default configuration.
// The stock program serves its webhooks on every interface.
package main

import (
	"flag"
	"log"

	api "github.com/project-codeflare/appwrapper/api/v1beta2"
	"github.com/project-codeflare/appwrapper/pkg/config"
	"github.com/project-codeflare/appwrapper/pkg/controller"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	health := flag.String("health", "0", "address of /readyz")
	port := flag.Int("webhook-port", -1, "loopback port of the webhooks")
	certificates := flag.String("cert-dir", "", "folder of tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	must(api.AddToScheme(scheme.Scheme))
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certificates})
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		HealthProbeBindAddress: *health,
		Metrics:                metrics.Options{BindAddress: "0"},
		WebhookServer:          server,
	})
	must(err)

	settings := config.NewAppWrapperConfig()
	must(controller.SetupWebhooks(manager, settings))
	must(controller.SetupControllers(manager, settings))
	must(manager.AddReadyzCheck("webhooks", server.StartedChecker()))
	must(manager.Start(ctrl.SetupSignalHandler()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
