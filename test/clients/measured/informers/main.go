// The clients of `npm run bench -- system`: a client-go informer for each context of KUBECONFIG, each on a
// connection of its own. They watch the objects in all namespaces, and the program prints what they have seen so far.
//
// Usage: informers configmaps|shops
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

var shopsV1 = schema.GroupVersion{Group: "bench.wildgate.dev", Version: "v1"}

// The server sends whole Shops. Keeping only their metadata leaves more of the machine to what is measured.
func init() {
	scheme.Scheme.AddKnownTypeWithName(shopsV1.WithKind("Shop"), &metav1.PartialObjectMetadata{})
	scheme.Scheme.AddKnownTypeWithName(shopsV1.WithKind("ShopList"), &metav1.PartialObjectMetadataList{})
	metav1.AddToGroupVersion(scheme.Scheme, shopsV1)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: informers configmaps|shops")
	}
	kubeconfig, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}

	var added, updated atomic.Int64
	counting := cache.FilteringResourceEventHandler{
		// An API server has a few ConfigMaps of its own.
		FilterFunc: func(object any) bool {
			labelled, ok := object.(metav1.Object)
			return ok && labelled.GetLabels()["app.kubernetes.io/name"] == "checkout"
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { added.Add(1) },
			UpdateFunc: func(any, any) { updated.Add(1) },
		},
	}
	for name := range kubeconfig.Contexts {
		config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		if err != nil {
			log.Fatal(err)
		}
		informer, err := newInformer(config, os.Args[1], counting)
		if err != nil {
			log.Fatal(err)
		}
		go informer.Run(wait.NeverStop)
	}

	for range time.Tick(50 * time.Millisecond) {
		fmt.Printf("added %d, updated %d\n", added.Load(), updated.Load())
	}
}

func newInformer(config *rest.Config, resource string, handler cache.ResourceEventHandler) (cache.Controller, error) {
	// client-go shares one connection among equal configs, unless each has a dialer.
	config.Dial = (&net.Dialer{}).DialContext
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	var example runtime.Object
	if resource == "configmaps" {
		// As client-go's generated clients and controller-runtime ask for built-in kinds.
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		config.APIPath, config.GroupVersion, example = "/api", &corev1.SchemeGroupVersion, &corev1.ConfigMap{}
	} else {
		config.APIPath, config.GroupVersion, example = "/apis", &shopsV1, &metav1.PartialObjectMetadata{}
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    example,
		Handler:       handler,
	})
	return informer, nil
}
