// Runs KubeRay's three controllers with their default configuration.
// The stock program calls Ray at Service names and pod addresses, which lead off this machine.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"

	config "github.com/ray-project/kuberay/ray-operator/apis/config/v1alpha1"
	api "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	health := flag.String("health", "0", "address of /readyz")
	port := flag.String("ray-port", "", "loopback port that answers for every Ray cluster")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	// KubeRay's calls to Ray all use this transport; the Kubernetes client has its own.
	http.DefaultTransport = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", *port))
		},
	}

	must(api.AddToScheme(scheme.Scheme))
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		HealthProbeBindAddress: *health,
		Metrics:                metrics.Options{BindAddress: "0"},
	})
	must(err)

	ctx, clients := ctrl.SetupSignalHandler(), config.Configuration{}
	const workers = config.DefaultReconcileConcurrency
	must(ray.NewReconciler(ctx, manager, ray.RayClusterReconcilerOptions{}).SetupWithManager(manager, workers))
	must(ray.NewRayJobReconciler(ctx, manager, ray.RayJobReconcilerOptions{}, clients).SetupWithManager(manager, workers))
	must(ray.NewRayServiceReconciler(ctx, manager, clients).SetupWithManager(manager, workers))
	must(manager.AddReadyzCheck("started", healthz.Ping))
	must(manager.Start(ctx))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
