// The Widget reconciler on controller-runtime, for the one cluster that KUBECONFIG names.
package main

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"wildgate.dev/test/clients/measured/widgets"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), widgets.Options)
	if err != nil {
		return err
	}
	reconciler := reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		return widgets.Reconcile(ctx, manager.GetClient(), request.NamespacedName)
	})
	err = ctrl.NewControllerManagedBy(manager).For(&widgets.Widget{}).Owns(&corev1.ConfigMap{}).Complete(reconciler)
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
