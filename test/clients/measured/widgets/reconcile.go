// Package widgets is the reconciler that `npm run bench -- controllers` runs in three ways.
package widgets

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Options are controller-runtime's defaults, without the metrics port, which only one copy could have.
var Options = ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}

// Reconcile keeps a Widget's colour in a ConfigMap that the Widget owns, and then reports it in the status.
func Reconcile(ctx context.Context, cluster client.Client, key client.ObjectKey) (ctrl.Result, error) {
	widget := &Widget{}
	if err := cluster.Get(ctx, key, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, cluster, configMap, func() error {
		configMap.Data = map[string]string{"colour": widget.Spec.Colour}
		return ctrl.SetControllerReference(widget, configMap, cluster.Scheme())
	})
	if err != nil || widget.Status.Painted == widget.Spec.Colour {
		return ctrl.Result{}, err
	}
	widget.Status.Painted = widget.Spec.Colour
	return ctrl.Result{}, cluster.Status().Update(ctx, widget)
}
