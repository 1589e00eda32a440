package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reportCache prints each Widget and Gadget that enters or leaves the cache, whether or not this replica leads.
func reportCache(ctx context.Context, informers cache.Informers) error {
	gadget := &unstructured.Unstructured{}
	gadget.SetGroupVersionKind(exampleV1.WithKind("Gadget"))
	for kind, example := range map[string]client.Object{"Widget": &Widget{}, "Gadget": gadget} {
		informer, err := informers.GetInformer(ctx, example)
		if err != nil {
			return err
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    report("cached", kind),
			DeleteFunc: report("evicted", kind),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func report(change, kind string) func(any) {
	return func(object any) {
		key, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(object)
		fmt.Println(change, kind, key)
	}
}
