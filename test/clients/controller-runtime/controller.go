package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const finalizer = "example.wildgate.dev/strip"

// painter keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status.
type painter struct {
	client.Client
	events     events.EventRecorder
	coreEvents record.EventRecorder
}

func runController() error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics:                 noMetrics,
		LeaderElection:          true,
		LeaderElectionID:        "painter",
		LeaderElectionNamespace: "default",
	})
	if err != nil {
		return err
	}
	reconciler := &painter{manager.GetClient(), manager.GetEventRecorder("painter"), manager.GetEventRecorderFor("painter")}
	err = ctrl.NewControllerManagedBy(manager).For(&Widget{}).Owns(&corev1.ConfigMap{}).Complete(reconciler)
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	if err := reportCache(ctx, manager.GetCache()); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func (p *painter) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := &Widget{}
	if err := p.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if widget.DeletionTimestamp != nil {
		return ctrl.Result{}, p.strip(ctx, widget)
	}
	return ctrl.Result{}, p.paint(ctx, widget)
}

func (p *painter) paint(ctx context.Context, widget *Widget) error {
	if controllerutil.AddFinalizer(widget, finalizer) {
		if err := p.Update(ctx, widget); err != nil {
			return err
		}
	}
	coat := coatOf(widget)
	_, err := controllerutil.CreateOrUpdate(ctx, p.Client, coat, func() error {
		coat.Data = map[string]string{"colour": widget.Spec.Colour}
		return ctrl.SetControllerReference(widget, coat, p.Scheme())
	})
	if err != nil || widget.Status == widget.Spec {
		return err
	}
	widget.Status = widget.Spec
	if err := p.Status().Update(ctx, widget); err != nil {
		return err
	}
	p.events.Eventf(widget, coat, corev1.EventTypeNormal, "Painted", "Paint", "%s", widget.Spec.Colour)
	p.coreEvents.Event(widget, corev1.EventTypeNormal, "Dried", widget.Spec.Colour)
	return nil
}

func (p *painter) strip(ctx context.Context, widget *Widget) error {
	if !controllerutil.RemoveFinalizer(widget, finalizer) {
		return nil
	}
	if err := p.Delete(ctx, coatOf(widget)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return p.Update(ctx, widget)
}

func coatOf(widget *Widget) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}}
}
