package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const clusterAnnotation = "kcp.io/cluster"

var (
	logicalCluster = schema.GroupVersionKind{Group: "core.kcp.io", Version: "v1alpha1", Kind: "LogicalCluster"}
	apiBinding     = schema.GroupVersionKind{Group: "apis.kcp.io", Version: "v1alpha2", Kind: "APIBinding"}
)

// initializer gives each LogicalCluster an APIBinding and a ConfigMap, then removes its own name from it.
type initializer struct {
	client.Client
	name, exportPath, exportName string
}

func runInitializer(name, exportPath, exportName string) error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: noMetrics})
	if err != nil {
		return err
	}
	mapping, err := manager.GetRESTMapper().RESTMapping(apiBinding.GroupKind(), apiBinding.Version)
	if err != nil {
		return err
	}
	fmt.Println("discovered", mapping.Resource.GroupResource())
	reconciler := &initializer{manager.GetClient(), name, exportPath, exportName}
	if err := ctrl.NewControllerManagedBy(manager).For(empty(logicalCluster)).Complete(reconciler); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func (i *initializer) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster := empty(logicalCluster)
	if err := i.Get(ctx, request.NamespacedName, cluster); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := i.bind(ctx, cluster); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	if err := i.welcome(ctx, cluster); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, i.finish(ctx, cluster)
}

// bind creates an object that is tied to its cluster only by the annotation.
func (i *initializer) bind(ctx context.Context, cluster client.Object) error {
	binding := empty(apiBinding)
	binding.SetName(i.exportName)
	binding.SetAnnotations(map[string]string{clusterAnnotation: cluster.GetAnnotations()[clusterAnnotation]})
	export := map[string]any{"path": i.exportPath, "name": i.exportName}
	binding.Object["spec"] = map[string]any{"reference": map[string]any{"export": export}}
	return i.Create(ctx, binding)
}

// welcome creates an object that is tied to its cluster only by an owner reference.
func (i *initializer) welcome(ctx context.Context, cluster client.Object) error {
	note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "welcome"}}
	if err := controllerutil.SetOwnerReference(cluster, note, i.Scheme()); err != nil {
		return err
	}
	return i.Create(ctx, note)
}

func (i *initializer) finish(ctx context.Context, cluster *unstructured.Unstructured) error {
	pending, _, err := unstructured.NestedStringSlice(cluster.Object, "status", "initializers")
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(pending, func(name string) bool { return name == i.name })
	if err := unstructured.SetNestedStringSlice(cluster.Object, others, "status", "initializers"); err != nil {
		return err
	}
	return i.Status().Update(ctx, cluster)
}

func empty(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}
