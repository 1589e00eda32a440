// The Widget reconciler, ported to multicluster-runtime. KUBECONFIG's current context is home.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/kcp-dev/multicluster-provider/apiexport"
	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/providers/clusters"

	"wildgate.dev/test/clients/measured/widgets"
)

var endpointSlice = flag.String("endpoint-slice", "", "kcp's APIExportEndpointSlice. Without it, the arguments are the members' contexts.")

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	provider, err := newProvider(ctx)
	if err != nil {
		return err
	}
	manager, err := mcmanager.New(ctrl.GetConfigOrDie(), provider, widgets.Options)
	if err != nil {
		return err
	}
	reconciler := mcreconcile.Func(func(ctx context.Context, request mcreconcile.Request) (ctrl.Result, error) {
		member, err := manager.GetCluster(ctx, request.ClusterName)
		if err != nil {
			return ctrl.Result{}, err
		}
		return widgets.Reconcile(ctx, member.GetClient(), request.NamespacedName)
	})
	err = mcbuilder.ControllerManagedBy(manager).For(&widgets.Widget{}).Owns(&corev1.ConfigMap{}).Complete(reconciler)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func newProvider(ctx context.Context) (multicluster.Provider, error) {
	if *endpointSlice != "" {
		if err := apisv1alpha1.AddToScheme(scheme.Scheme); err != nil {
			return nil, err
		}
		return apiexport.New(ctrl.GetConfigOrDie(), *endpointSlice, apiexport.Options{Scheme: scheme.Scheme})
	}
	provider := clusters.New()
	for _, name := range flag.Args() {
		access, err := config.GetConfigWithContext(name)
		if err != nil {
			return nil, err
		}
		member, err := cluster.New(access)
		if err != nil {
			return nil, err
		}
		if err := provider.Add(ctx, multicluster.ClusterName(name), member); err != nil {
			return nil, err
		}
	}
	return provider, nil
}
