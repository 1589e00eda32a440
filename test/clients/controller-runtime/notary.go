package main

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const notaryGroup = "notary.wildgate.dev"

// notary stamps each Deed with a key from a Secret, which a Seal beside the Deed or a ClusterSeal names.
// As with a certificate operator, a ClusterSeal's Secret is in the operator's own namespace.
type notary struct {
	client.Client
	namespace string
}

func notaryObject(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(notaryGroup + "/v1")
	object.SetKind(kind)
	return object
}

func textAt(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

func runNotary(portText, certDir string) error {
	port, err := strconv.Atoi(portText)
	if err != nil {
		return err
	}
	const namespace = "notary"
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics:                 noMetrics,
		LeaderElection:          true,
		LeaderElectionID:        "notary",
		LeaderElectionNamespace: namespace,
		Client:                  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		WebhookServer:           webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: certDir}),
	})
	if err != nil {
		return err
	}
	n := &notary{manager.GetClient(), namespace}
	manager.GetWebhookServer().Register("/mutate", &admission.Webhook{Handler: admission.HandlerFunc(recordRequester)})
	manager.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(n.validate)})
	if err := ctrl.NewControllerManagedBy(manager).For(notaryObject("Deed")).Complete(n); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func (n *notary) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	deed := notaryObject("Deed")
	if err := n.Get(ctx, request.NamespacedName, deed); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	key, err := n.keyFor(ctx, deed)
	if err != nil {
		return ctrl.Result{}, err
	}
	stamped := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: deed.GetNamespace(), Name: deed.GetName()}}
	_, err = controllerutil.CreateOrUpdate(ctx, n.Client, stamped, func() error {
		stamped.Data = map[string][]byte{"stamp": key}
		return ctrl.SetControllerReference(deed, stamped, n.Scheme())
	})
	return ctrl.Result{}, err
}

// sealOf finds a Deed's seal, and the namespace in which that seal's Secret is.
func (n *notary) sealOf(ctx context.Context, deed *unstructured.Unstructured) (*unstructured.Unstructured, string, error) {
	seal := notaryObject(textAt(deed, "spec", "sealRef", "kind"))
	name := textAt(deed, "spec", "sealRef", "name")
	if seal.GetKind() == "ClusterSeal" {
		return seal, n.namespace, n.Get(ctx, client.ObjectKey{Name: name}, seal)
	}
	return seal, deed.GetNamespace(), n.Get(ctx, client.ObjectKey{Namespace: deed.GetNamespace(), Name: name}, seal)
}

func (n *notary) keyFor(ctx context.Context, deed *unstructured.Unstructured) ([]byte, error) {
	seal, namespace, err := n.sealOf(ctx, deed)
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{}
	err = n.Get(ctx, client.ObjectKey{Namespace: namespace, Name: textAt(seal, "spec", "secretName")}, secret)
	return secret.Data["key"], err
}
